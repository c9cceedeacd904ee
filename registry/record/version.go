// Package record is what snowflaked stores in etcd, and the views of it, as plain values.
// It does no I/O, so the packages of rules can import it.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Lease is an etcd lease; 0 is none.
type Lease int64

// Entry is a key as etcd showed it. Its path is relative to the cluster's prefix.
type Entry struct {
	Path, Value string
	// Puts counts the puts since the key was created. It is 0 for a key that does not exist.
	Puts              int64
	Created, Revision int64
	Lease             Lease
}

// Version returns what a write compares to know that the key is unchanged.
func (e Entry) Version() Version { return Version{Revision: e.Revision, Value: e.Value} }

// Version is a key as it was read. The zero Version is an absent key.
//
// A write is guarded by the value as well as the revision, since revisions
// repeat after etcd is wiped or restored.
type Version struct {
	Revision int64
	Value    string
}

// Exists reports whether the key was there.
func (v Version) Exists() bool { return v.Revision != 0 }

// Stored is what Encode and Decode keep as JSON.
type Stored interface {
	Cluster | Era | LogStamp | Pruned | Holder | Hold | Mark | []Tenure | BlockHolder | CounterRecord | Sweep |
		Listing | Alive | BackupKey | Report | []Written | Refill | Skip | Past | ClockReply | HostReport
}

// Encode returns a record's value.
func Encode[Record Stored](record Record) string {
	// Marshal fails only for a time past the year 9999, which reads back as ErrUnreadable.
	text, _ := json.Marshal(record)
	return string(text)
}

// Decode returns the zero record for an absent key, and false for a value that it cannot read.
func Decode[Record Stored](seen Version) (record Record, readable bool) {
	readable = !seen.Exists() || json.Unmarshal([]byte(seen.Value), &record) == nil
	return record, readable
}

// ErrUnreadable means that a key holds something that snowflaked did not write.
var ErrUnreadable = errors.New("unreadable record")

// Unreadable returns the error for such a key.
func Unreadable(key string) error {
	return fmt.Errorf("%w in etcd at %q; restore its value or delete the key", ErrUnreadable, key)
}
