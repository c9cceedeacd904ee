package api

import (
	"strings"
	"time"
)

// Freeze says why counters and new blocks of sequences are refused.
type Freeze struct {
	Since time.Time `json:"since"`
	Cause string    `json:"cause"`
	// LostHistory tells a freeze on evidence from one made by hand.
	LostHistory bool `json:"lost_history"`
	// Moving is set if the hosts are leaving for another cluster, which goes on with these numbers.
	Moving bool `json:"moving,omitempty"`
	// EndsByItself is set if no operator is needed, provided that nothing turns out to be missing.
	EndsByItself bool `json:"ends_by_itself,omitempty"`
	// Reported names the hosts that have put back what they knew.
	Reported []string `json:"reported"`
	// Unconfirmed is set in the answer to a freeze that no backup has confirmed.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Gaps is set once the fleet has refilled etcd, if something may still be missing.
	Gaps *Gaps `json:"gaps,omitempty"`
}

// Thawed says what a thaw did.
type Thawed struct {
	// Counters and Sequences are how many the skip was added to.
	Counters  int `json:"counters"`
	Sequences int `json:"sequences"`
	// Reported names the hosts that put back what they knew, and Unheard those that did not.
	Reported []string `json:"reported"`
	Unheard  []string `json:"unheard"`
	// Persisted counts the counters whose expiry was removed, as the lost time may have extended it.
	Persisted int `json:"persisted"`
	// Healed is set if the freeze ended by itself, so nothing was added.
	Healed bool `json:"healed,omitempty"`
	// StillFrozen is set after a skip of some names, and if something may be missing that no skip has covered.
	StillFrozen bool `json:"still_frozen,omitempty"`
	// Gaps is set if something may be missing.
	Gaps *Gaps `json:"gaps,omitempty"`
}

// Imported says what an import changed.
type Imported struct {
	Counters  int `json:"counters"`
	Sequences int `json:"sequences"`
	Marks     int `json:"marks"`
	Holds     int `json:"holds"`
	// Unchanged counts the lines for which the cluster was as high already.
	Unchanged int `json:"unchanged"`
	// OtherLayout counts the marks and holds that were left out, since they are of another layout or none.
	OtherLayout int `json:"other_layout"`
	// StillInUse counts the slots among Holds that hosts of the exporting cluster were using.
	StillInUse int `json:"still_in_use"`
	// Unconfirmed is set if no backup has confirmed the import.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Era names the history of etcd that took the lines. If it changes between two calls, a loss may have taken the earlier ones.
	Era string `json:"era,omitempty"`
	// Problems has the lines that could not be applied.
	Problems []Problem `json:"problems"`
}

// Problem is what is wrong with a line of an import. The first line is 1.
type Problem struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Gaps says what may be missing after a loss.
type Gaps struct {
	// CompleteUntil is the time of the newest backup, or nil if there is none.
	CompleteUntil *time.Time `json:"complete_until"`
	// Qualifies is set if that backup followed etcd up to the loss. Then only the last seconds of some hosts can be missing.
	Qualifies bool `json:"qualifies"`
	// Survivor is set if only a member of the built-in cluster says so. The others may have gone on without it.
	Survivor bool `json:"survivor,omitempty"`
	// Missing names the hosts that have not reported, and Forgotten those that no longer know all of their writes.
	Missing   []string `json:"missing"`
	Forgotten []string `json:"forgotten"`
	// Busiest is the names that gained most in that backup's last minute.
	Busiest []Gain `json:"busiest"`
}

// Gain is how far a counter or sequence has risen.
type Gain struct {
	Name     string `json:"name"`
	Sequence bool   `json:"sequence,omitempty"`
	By       int64  `json:"by"`
}

// ThawRequest says how to end a freeze.
type ThawRequest struct {
	// Skip, if set, is added to the counters and sequences, to cover what is missing.
	Skip *int64
	// Match, if set, limits the skip to the names that fit this Redis glob, and leaves the freeze on.
	Match string
	// CancelMove allows it after a freeze for a move. That is safe only while no host uses the new cluster.
	CancelMove bool
}

// Backup is a host that keeps one.
type Backup struct {
	Host string `json:"host"`
	// ConfirmedAt is when it last had all of etcd on its disk, by its own clock. It is nil until the first time.
	ConfirmedAt *time.Time `json:"confirmed_at"`
}

// NewestBackup returns when a backup last had all of etcd, or false if none has yet.
func NewestBackup(backups []Backup) (at time.Time, found bool) {
	for _, backup := range backups {
		if backup.ConfirmedAt != nil && backup.ConfirmedAt.After(at) {
			at, found = *backup.ConfirmedAt, true
		}
	}
	return at, found
}

// DescribeBackups says who keeps one and how old the newest is. It returns "" if nobody does.
func DescribeBackups(backups []Backup, now time.Time) string {
	hosts := make([]string, len(backups))
	for n, backup := range backups {
		hosts[n] = Printable(backup.Host)
	}
	text := strings.Join(hosts, ", ")
	if at, found := NewestBackup(backups); found {
		text += " (the newest is " + max(now.Sub(at), 0).Round(time.Second).String() + " old)"
	}
	return text
}
