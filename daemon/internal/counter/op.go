package counter

import (
	"snowflaked/api"
	"snowflaked/registry/record"
)

// Kind is what an Op does.
type Kind uint8

// The kinds, with what each leaves in the Result besides Existed.
const (
	Get         Kind = iota // Value
	Add                     // Value, after adding
	Set                     // Value, from before; Changed
	Delete                  // nothing
	Rename                  // nothing; moves Key to To
	Expire                  // Changed
	Persist                 // Changed
	TTL                     // Value in ms, or -1 for no expiry
	Watch                   // Value: the version to pass to Job.Watches
	Reserve                 // Value, after raising it to Floor and adding
	Raise                   // Changed; makes the value at least Value, and the expiry no sooner than ExpiryMs
	Skip                    // Changed; adds Value once in the freeze whose id is To
	expireIfDue             // Value: its expiry; it only commits an expiry that is due
)

// Flags qualify Set, Expire and Skip.
type Flags uint8

// The flags. IfAbsent and IfPresent speak of the counter for Set, and of its expiry for Expire.
const (
	IfAbsent Flags = 1 << iota
	IfPresent
	IfLater
	IfSooner
	KeepExpiry
	ReturnOld // the caller wants the value from before
	ExpireAt  // ExpiryMs is a Unix time
	ExpireIn  // ExpiryMs is counted from now
)

// Has reports whether all the given flags are set.
func (f Flags) Has(all Flags) bool { return f&all == all }

// Op is one operation on one counter.
type Op struct {
	Kind     Kind
	Flags    Flags
	Key      record.CounterKey
	To       string
	Value    int64
	Floor    int64
	ExpiryMs int64
	Result   Result

	at, to int // where its counters are in the batch
	writes int // how often a watched counter had been written by then
}

// Result is what an Op found and did.
type Result struct {
	Existed, Changed bool
	Value            int64
	Refusal          *api.Refusal
}
