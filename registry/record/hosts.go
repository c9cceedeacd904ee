package record

import (
	"math"
	"slices"
	"time"

	"snowflaked/api"
)

// Listing is a process's entry on the list of hosts. It has no lease, so it outlasts a crash.
type Listing struct {
	Identity string `json:"-"`
	Host     string `json:"host"`
	// Counting is set before the process hands out its first counter or sequence.
	Counting bool `json:"counting,omitempty"`
	// Created and Revision are the key's. They are 0 for a process that is not on the list.
	Created  int64 `json:"-"`
	Revision int64 `json:"-"`
}

// Alive is a listed process's leased key.
type Alive struct {
	Identity string `json:"-"`
	// Willing is set if it can keep a backup.
	Willing bool `json:"willing,omitempty"`
	// Member is set if it runs a member of etcd.
	Member  bool  `json:"member,omitempty"`
	Created int64 `json:"-"`
}

// Roster is the list of hosts.
type Roster struct {
	Listed []Listing
	// Alive is by identity.
	Alive map[string]Alive
}

// BlockHolder is a process that may hold blocks.
type BlockHolder struct {
	Process string `json:"-"`
	Host    string `json:"host"`
	// Floors is the revision up to which it has dropped the numbers below every floor.
	Floors int64  `json:"floors"`
	Era    string `json:"era"` // of that revision
}

// BackupKey is the leased key of a host that keeps a backup.
type BackupKey struct {
	Host   string `json:"host"`
	Member bool   `json:"member,omitempty"`
	Era    string `json:"era"`
	// Confirmed is a write of that host's. All up to it is on its disk, as of At by its clock.
	Confirmed Write     `json:"confirmed,omitzero"`
	At        time.Time `json:"at,omitzero"`
}

// Backup is that key as it was read.
type Backup struct {
	BackupKey
	Identity string
	Created  int64
}

// Report is what a host knows after a loss. Its unconfirmed writes are stored beside it.
type Report struct {
	Identity string `json:"-"`
	Host     string `json:"host"`
	// Answers lists the processes whose every write is among those, or no later than Needs.
	// A daemon that keeps no record of its writes lists none.
	Answers []string `json:"answers,omitempty"`
	// Updates says how many updates of counters and sequences it knows each of them to have made.
	Updates map[string]int64 `json:"updates,omitempty"`
	// Needs is how far a backup must have got to have all that the host has dropped, or knows others to rely on.
	Needs Write `json:"needs,omitzero"`
	// FirstLost is the earliest of its unconfirmed updates that etcd lacks.
	FirstLost Write `json:"first_lost,omitzero"`
	// Strangers is from the refill before, if a further loss has interrupted one.
	Strangers []string `json:"strangers,omitempty"`
	// Forgot is set if it has dropped writes that no backup had confirmed.
	Forgot bool `json:"forgot,omitempty"`
	// Backup is how far its backup has got, if it has one, and Earlier the eras before that one.
	Backup  Write    `json:"backup,omitzero"`
	Earlier []string `json:"earlier,omitempty"`
	// Merged is set once it has itself raised etcd to that backup.
	Merged bool `json:"merged,omitempty"`
	// Followed is set if it was keeping that backup up to date when etcd went away.
	Followed bool `json:"followed,omitempty"`
	// HasClaim is set if it may go on issuing IDs in a slot. None so far is later than IssuedMs.
	HasClaim bool  `json:"has_claim,omitempty"`
	IssuedMs int64 `json:"issued_ms,omitempty"`
	// Voter is set if it runs a member of etcd.
	Voter Voter `json:"voter,omitzero"`
}

// Voter is what a member of the built-in cluster last knew of the etcd before the present one.
type Voter struct {
	Address string `json:"address"`
	EtcdID  uint64 `json:"etcd_id"`
	// Voters lists the ids of all that voted, and Count is how many did or do.
	Voters string `json:"voters"`
	Count  int    `json:"count"`
}

// Contents is what a backup holds, apart from the numbers.
type Contents struct {
	History
	// Last is its host's write up to which it has got.
	Last   Write
	At     time.Time
	Stamp  LogStamp
	Listed []Listing
	// Keepers is the identities that kept a backup, and Members those of them that ran a member of etcd.
	Keepers, Members []string
	Slots            []SlotView
	// Slotless has the names of the daemons that had no slot and keep no entry on the list, by identity.
	Slotless map[string]string
	// Past is that of all earlier eras.
	Past Past
}

// Lists reports whether a process is on the backup's list.
func (c Contents) Lists(identity string) bool {
	return slices.ContainsFunc(c.Listed, func(l Listing) bool { return l.Identity == identity })
}

// Past says how much of an era a refill has put back.
type Past struct {
	// Updated is by identity, as in a Receipt.
	Updated map[string]int64 `json:"updated"`
	// Pruned is the greatest identity that may be left out.
	Pruned string `json:"pruned,omitempty"`
}

// Of returns how far a process's updates were put back, and whether it is known to have written in that era.
func (p Past) Of(identity string) (updated int64, known bool) {
	if updated, known = p.Updated[identity]; !known && identity <= p.Pruned {
		return math.MaxInt64, true
	}
	return updated, known
}

// Refill says what the last pass of a refill had to go by.
type Refill struct {
	// Era is the one that it filled.
	Era string `json:"era"`
	// Backup is how far the backup had got, and Earlier the eras before that one.
	Backup  Write    `json:"backup,omitzero"`
	Earlier []string `json:"earlier,omitempty"`
	// Heard has the names of the hosts whose reports it used, by identity.
	Heard map[string]string `json:"heard"`
	// Lacked lists the identities whose backups have something that it lacked.
	Lacked []string `json:"lacked,omitempty"`
	// InUse lists the slots in which a host may be issuing beyond the mark.
	InUse []api.Slot `json:"in_use,omitempty"`
	Doubts
	api.Gaps
}

// Skip is a refill that an operator has ended while something may have been missing.
type Skip struct {
	Refill
	// After lists the eras before the one that it filled.
	After []string `json:"after"`
}

// Refills is what etcd says of the refills since an era.
type Refills struct {
	Last Refill
	// Skipped has those that an operator has ended.
	Skipped []Refill
	// Past is that era's. It is zero if no backup of it was put back.
	Past Past
}

// Doubts is what etcd's data and the reports show against a backup.
type Doubts struct {
	// Unaccounted is set if updates were made outside its history.
	Unaccounted bool `json:"unaccounted,omitempty"`
	// Strangers lists some processes that it lacks, and that nobody has spoken for.
	Strangers []string `json:"strangers,omitempty"`
}
