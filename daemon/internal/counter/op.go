package counter

import (
	"math"

	"snowflaked/api"
	"snowflaked/registry"
)

// Kind is what an Op does.
type Kind uint8

// The kinds, with what each leaves in the Result besides Existed.
const (
	Get     Kind = iota // Value
	Add                 // Value, after adding
	Set                 // Value, from before; Changed
	Delete              // nothing
	Rename              // nothing; moves Key to To
	Expire              // Changed
	Persist             // Changed
	TTL                 // Value in ms, or -1 for no expiry
	Watch               // Value: the version to pass to Job.Watches
	Reserve             // Value, after raising it to Floor and adding
	sweep               // nothing; deletes the counter if it expired long ago
)

// Flags qualify Set and Expire.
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
	Key      registry.CounterKey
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

// BrokenWatch is a version that no counter has.
const BrokenWatch = -1

// lastExpiryMs ends the year 9999, the last that a record can hold.
const lastExpiryMs = 253_402_300_799_999

var (
	errOverflow   = api.Refuse(api.BadRequest, "increment or decrement would overflow")
	errNoSuchKey  = api.Refuse(api.BadRequest, "no such key")
	errUnreadable = api.Refuse(api.BadRequest, "value is not an integer or out of range: its record in etcd was changed by hand; SET or DEL it")
	errUsedUp     = api.Refuse(api.Exhausted, "the sequence has reached the largest 64-bit integer; use another name")
)

// conditions is what holds for every Op of one transaction.
type conditions struct {
	nowMs int64
	// badClock stops everything that depends on the time: nothing expires and no expiry is set.
	badClock *api.Refusal
	// full stops whatever would make etcd grow.
	full *api.Refusal
	// brimming means that full stops deletions and the blocks of existing sequences too.
	brimming bool
}

func remove(c *registry.Counter) {
	*c = registry.Counter{CounterKey: c.CounterKey, Stored: c.Stored, Writes: c.Writes + 1}
}

// expire removes a counter whose time passed more than graceMs ago. The removal is a write
// like any other, so no host acts on an expiry that a host with a slower clock could undo.
func (at conditions) expire(c *registry.Counter, graceMs int64) {
	if at.badClock == nil && c.ExpiresMs != 0 && c.ExpiresMs < at.nowMs-graceMs {
		remove(c)
	}
}

// forbids returns why the conditions rule an Op out, if they do.
func (at conditions) forbids(op *Op, c *registry.Counter) *api.Refusal {
	if at.badClock != nil && op.Flags&(ExpireAt|ExpireIn) != 0 {
		return at.badClock
	}
	switch op.Kind {
	case Get, TTL, Watch, sweep:
		return nil
	case Delete:
		if !at.brimming { // it frees room, but takes more until the next compaction
			return nil
		}
	case Reserve:
		if c.Exists && op.Value > 0 && !at.brimming { // one write a block fills etcd slowly
			return nil
		}
	default:
	}
	return at.full
}

func (at conditions) expiryOf(op *Op) int64 {
	if op.Flags&ExpireIn != 0 {
		return min(at.nowMs+min(max(op.ExpiryMs, -1), lastExpiryMs), lastExpiryMs)
	}
	return min(op.ExpiryMs, lastExpiryMs)
}

// apply runs an Op against the batch's counters. A refused Op changes nothing.
func (at conditions) apply(op *Op, counters []registry.Counter) Result {
	c := &counters[op.at]
	if op.Kind == sweep {
		if !at.brimming {
			at.expire(c, sweepGrace.Milliseconds())
		}
		return Result{}
	}
	at.expire(c, 0)
	if refusal := at.forbids(op, c); refusal != nil {
		return Result{Refusal: refusal}
	}
	if overwrites := op.Kind == Delete || op.Kind == Set && !op.Flags.Has(ReturnOld); c.Unreadable && !overwrites {
		return Result{Refusal: errUnreadable}
	}
	result := Result{Existed: c.Exists, Value: c.Value}
	switch op.Kind {
	case Add:
		result.Refusal = add(c, c.Value, op.Value, errOverflow)
		result.Value = c.Value
	case Reserve:
		if from := max(c.Value, op.Floor, 0); !c.Exists || from > c.Value || op.Value > 0 {
			result.Refusal = add(c, from, op.Value, errUsedUp)
		}
		result.Value = c.Value
	case Set:
		result.Changed = at.set(op, c)
	case Delete:
		if c.Exists {
			remove(c)
		}
	case Rename:
		result.Refusal = rename(c, &counters[op.to])
	case Expire:
		result.Changed = at.setExpiry(op, c)
	case Persist:
		if result.Changed = c.ExpiresMs != 0; result.Changed {
			c.ExpiresMs, c.Writes = 0, c.Writes+1
		}
	case TTL:
		if result.Value = -1; c.ExpiresMs != 0 {
			result.Value = max(c.ExpiresMs-at.nowMs, 0)
		}
	case Watch:
		op.writes = c.Writes
	case Get, sweep:
	}
	return result
}

func add(c *registry.Counter, from, n int64, overflow *api.Refusal) *api.Refusal {
	if n > 0 && from > math.MaxInt64-n || n < 0 && from < math.MinInt64-n {
		return overflow
	}
	c.Exists, c.Value, c.Writes = true, from+n, c.Writes+1
	return nil
}

func rename(from, to *registry.Counter) *api.Refusal {
	if !from.Exists {
		return errNoSuchKey
	}
	if from != to {
		to.Exists, to.Unreadable, to.Value, to.ExpiresMs, to.Writes = true, false, from.Value, from.ExpiresMs, to.Writes+1
		remove(from)
	}
	return nil
}

func (at conditions) set(op *Op, c *registry.Counter) bool {
	if op.Flags&IfAbsent != 0 && c.Exists || op.Flags&IfPresent != 0 && !c.Exists {
		return false
	}
	c.Exists, c.Unreadable, c.Value, c.Writes = true, false, op.Value, c.Writes+1
	if op.Flags&(ExpireAt|ExpireIn) != 0 {
		at.expireAt(c, at.expiryOf(op))
	} else if op.Flags&KeepExpiry == 0 {
		c.ExpiresMs = 0
	}
	return true
}

func (at conditions) setExpiry(op *Op, c *registry.Counter) bool {
	expiresMs, has := at.expiryOf(op), c.ExpiresMs != 0
	if !c.Exists || op.Flags&IfAbsent != 0 && has || op.Flags&IfPresent != 0 && !has ||
		op.Flags&IfLater != 0 && (!has || expiresMs <= c.ExpiresMs) || op.Flags&IfSooner != 0 && has && expiresMs >= c.ExpiresMs {
		return false
	}
	at.expireAt(c, expiresMs)
	return true
}

func (at conditions) expireAt(c *registry.Counter, expiresMs int64) {
	if c.ExpiresMs, c.Writes = expiresMs, c.Writes+1; expiresMs <= at.nowMs {
		remove(c)
	}
}
