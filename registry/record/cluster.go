package record

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"snowflaked/api"
)

// Format is the version of everything stored under the prefix. Every record of format 1 is one of format 2.
const Format = 2

// ErrNewerFormat means that the keys were written by a later release.
var ErrNewerFormat = errors.New("written by a newer snowflaked")

// Cluster is the record that the first daemon writes.
type Cluster struct {
	Format int        `json:"format"`
	ID     string     `json:"id"`
	Layout api.Layout `json:"layout"`
}

// Era is etcd's history since its last loss. Its record changes only with a loss, a freeze or a thaw.
type Era struct {
	ID string `json:"id"`
	// Earlier lists the eras that this one goes on from.
	Earlier []string `json:"earlier,omitempty"`
	Frozen  *Frozen  `json:"frozen,omitempty"`
	// Healed is set if the last freeze ended by itself.
	Healed bool `json:"healed,omitempty"`
}

// FrozenByLoss reports whether etcd has lost history, and no thaw has followed.
func (e Era) FrozenByLoss() bool { return e.Frozen != nil && e.Frozen.LostHistory }

// Reason is why a cluster is frozen, and so what may end the freeze.
type Reason string

// The reasons. A record that has none is from a daemon that kept no backups.
const (
	// Loss ends by itself once nothing can be missing.
	Loss Reason = "loss"
	// ByHand is an operator's freeze.
	ByHand Reason = "hand"
	// Filling ends once the export of a move has been imported whole.
	Filling Reason = "filling"
	// OldData is numbers that were brought from elsewhere, where more may have been handed out.
	OldData Reason = "old data"
)

// Frozen stops counters and new blocks of sequences.
type Frozen struct {
	// ID is random. It marks the counters that this freeze has put back or skipped.
	ID     string    `json:"id,omitempty"`
	Reason Reason    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	Cause  string    `json:"cause"`
	Moving bool      `json:"moving,omitempty"`
	// ByHand is the cause of a freeze by hand that this one also stands for.
	ByHand string `json:"by_hand,omitempty"`

	LostHistory bool `json:"lost_history"`
	// FoundAt is etcd's revision when the loss was found, and FoundIn the era whose data it held.
	FoundAt int64  `json:"found_at,omitempty"`
	FoundIn string `json:"found_in,omitempty"`
	// RefillAfter is set if etcd held an unfinished refill. That began after this revision.
	RefillAfter int64 `json:"refill_after,omitempty"`
	// Copied is set if etcd then held a copy of the keys.
	Copied bool `json:"copied,omitempty"`
	// Pass is random, and new for each pass of the refill. It shuts out the writes of earlier passes.
	Pass string `json:"pass,omitempty"`
	// Refilled is set once that pass has ended, and Complete if nothing can be missing then.
	Refilled bool `json:"refilled,omitempty"`
	Complete bool `json:"complete,omitempty"`
}

// Public returns the freeze as clients see it, or nil for nil.
func (f *Frozen) Public() *api.Freeze {
	if f == nil {
		return nil
	}
	cause := f.Cause
	if f.ByHand != "" {
		cause += "; also " + f.ByHand
	}
	return &api.Freeze{Since: f.Since, Cause: cause, LostHistory: f.LostHistory, Moving: f.Moving, EndsByItself: f.Reason == Loss, Reported: []string{}}
}

// LogStamp says where the keys were written, for a host that has no memory of its own.
type LogStamp struct {
	// Index is how far Raft's log had got. A restore keeps the stamp and starts the log again.
	Index uint64 `json:"index"`
	// Etcd is etcd's own cluster id, and Created the create revision of the cluster record. Copying the keys changes them.
	Etcd    string `json:"etcd"`
	Created int64  `json:"created,omitempty"`
	// Puts is the cluster record's. Putting a dump over the keys raises it.
	Puts int64 `json:"puts,omitempty"`
	// ReserveMs is the longest --reserve in the cluster.
	ReserveMs int64 `json:"reserve_ms"`
}

// Sweep says when expired counters were last removed.
type Sweep struct {
	At time.Time `json:"at"`
	// Indexed is set once every expiry of format 1 has its entry.
	Indexed bool `json:"indexed,omitempty"`
}

// ClusterView is the records about the whole cluster, and about the process that read them, at one revision.
type ClusterView struct {
	Cluster
	Version Version
	Created int64 // the cluster record's create revision
	Puts    int64 // how often it was put, or 0 while its format has yet to be raised
	// History is etcd's, with the receipts of the writes that the host remembers.
	History
	EraVersion   Version
	Stamp        LogStamp
	StampVersion Version
	// Settling is set while only returning daemons are admitted: after the cluster record was
	// created, after etcd lost history, and during a move.
	Settling bool
	// Backups lists the live hosts that keep one.
	Backups []Backup
	// BackupJustEnded is set for a moment after the reader has last seen another host keep one. The examination sets it.
	BackupJustEnded bool
	// LastFloor is the revision of the latest floor of a sequence.
	LastFloor int64
	Self      Presence

	EtcdID, Term uint64
	// Remembered is what the host knew when it sent the read, and Reconnects the count of its connections then.
	Remembered Seen
	Reconnects uint64
	// Examined is set once the read has been searched for lost history.
	Examined bool
}

// Presence is what etcd holds of one process.
type Presence struct {
	Identity string
	Listing  Listing
	// BackedUp is set once the listing no longer has to wait for a backup. The examination sets it.
	BackedUp bool
	// Alive and its lease are zero if the lease has lapsed.
	Alive Alive
	Lease Lease
	// BlocksLease is that of its registration as a holder of blocks, or 0.
	BlocksLease Lease
	// StrangeWrite is set if a receipt under its identity is not one that it sent.
	StrangeWrite bool
}

// Moving reports whether the cluster is frozen for a move.
func (c ClusterView) Moving() bool { return c.Era.Frozen != nil && c.Era.Frozen.Moving }

// Closed reports whether counters are stopped for every host.
func (c ClusterView) Closed() bool { return c.Era.Frozen != nil || c.Settling }

// FrozenByLoss is that of the view's era.
func (c ClusterView) FrozenByLoss() bool { return c.Era.FrozenByLoss() }

// Refilling reports whether the data from before a loss is still being gathered.
func (c ClusterView) Refilling() bool { return c.FrozenByLoss() && !c.Era.Frozen.Complete }

// OwnBackup returns the reader's own entry in Backups.
func (c ClusterView) OwnBackup() (own Backup, keeps bool) {
	for _, backup := range c.Backups {
		if backup.Identity == c.Self.Identity {
			return backup, true
		}
	}
	return own, false
}

// PublicBackups returns Backups as clients see them.
func (c ClusterView) PublicBackups() (backups []api.Backup) {
	for _, backup := range c.Backups {
		public := api.Backup{Host: backup.Host}
		if !backup.At.IsZero() {
			public.ConfirmedAt = &backup.At
		}
		backups = append(backups, public)
	}
	return backups
}

// CheckID returns an error unless want is empty or the record exists and has that id.
func (c ClusterView) CheckID(want, where string) error {
	switch {
	case want == "" || strings.EqualFold(want, c.ID):
		return nil
	case !c.Version.Exists():
		return fmt.Errorf("there is no cluster in %s, and --cluster-id forbids creating one; check --etcd or --join, and --etcd-prefix", where)
	}
	return fmt.Errorf("the cluster in %s has id %q, but --cluster-id is %q; check --etcd or --join, and --etcd-prefix", where, c.ID, want)
}
