package counter

import (
	"math"

	"snowflaked/api"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/record"
)

var (
	errOverflow    = api.Refuse(api.BadRequest, "increment or decrement would overflow")
	errNoSuchKey   = api.Refuse(api.BadRequest, "no such key")
	errUnreadable  = api.Refuse(api.BadRequest, "value is not an integer or out of range: its record in etcd was changed by hand; SET or DEL it")
	errFreezeEnded = api.Refuse(api.BadRequest, "the freeze has ended meanwhile")
	errUsedUp      = api.Refuse(api.Exhausted, "the sequence has reached the largest 64-bit integer; use another name")
)

// Moment is the time as far as a host can vouch for it. No single wrong clock puts
// the true time much outside it. With clocks that agree, both ends are the same.
type Moment struct {
	// EarliestMs decides what has expired.
	EarliestMs int64
	// LatestMs is what "from now" counts from.
	LatestMs int64
	// Refusal, if set, says why the time is not known. Then nothing expires and no expiry is set,
	// and EarliestMs is only good for reporting a time to live.
	Refusal *api.Refusal
}

// conditions is what holds for every Op of one transaction.
type conditions struct {
	clock  func() Moment
	moment *Moment // nil until an Op needs the time
	// closed is set during a freeze or settling. It stops every job but those with AllowWhileFrozen.
	closed *api.Refusal
	// frozen is the freeze in force, or nil.
	frozen *record.Frozen
	// full stops whatever would make etcd grow.
	full *api.Refusal
	// overHardLimit means that full stops deletions and the blocks of existing sequences too.
	overHardLimit bool
}

// now reads the clock once, and only for counters that have an expiry: the first reading may have to wait.
func (at *conditions) now() *Moment {
	if at.moment == nil {
		at.moment = new(at.clock())
	}
	return at.moment
}

// expire removes a counter whose time has passed. The removal is a write like any other,
// so no host acts on an expiry that a host with a slower clock could undo.
func (at *conditions) expire(c *record.Counter) {
	if c.ExpiresMs == 0 || at.closed != nil || at.now().Refusal != nil {
		return
	}
	if c.ExpiresMs < at.now().EarliestMs {
		c.Remove()
	} else if sureMs := c.SureUntilMs(); sureMs != 0 && sureMs < at.now().EarliestMs {
		c.Exact = true // another host may have shortened the expiry that was read
	}
}

// forbids returns why the conditions rule an Op out, if they do.
func (at *conditions) forbids(op *Op, c *record.Counter) *api.Refusal {
	if op.Flags&(ExpireAt|ExpireIn) != 0 && at.now().Refusal != nil {
		return at.now().Refusal
	}
	if op.Kind == Skip && (at.frozen == nil || at.frozen.ID != op.To) {
		return errFreezeEnded
	}
	switch op.Kind {
	case Get, TTL, Watch, expireIfDue:
		return nil
	case Delete:
		if !at.overHardLimit { // it frees room, but takes more until the next compaction
			return nil
		}
	case Reserve:
		if c.Exists && op.Value > 0 && !at.overHardLimit { // one write a block fills etcd slowly
			return nil
		}
	default:
	}
	return at.full
}

// apply runs an Op against the batch's counters. A refused Op changes nothing.
//
// Whatever depends on a counter's value, other than a result, must mark it Exact:
// otherwise the same writes have to follow from any value that other hosts have added up to.
func (at *conditions) apply(op *Op, counters []record.Counter) Result {
	c := &counters[op.at]
	// A lost write may have extended the expiry of a counter that is being put right.
	if repairs := op.Kind == Raise || op.Kind == Skip; !repairs && (op.Kind != expireIfDue || !at.overHardLimit) {
		at.expire(c)
	}
	if refusal := at.forbids(op, c); refusal != nil {
		return Result{Refusal: refusal}
	}
	if ignoresValue := op.Kind == Delete || op.Kind == expireIfDue || op.Kind == Set && !op.Flags.Has(ReturnOld); c.Unreadable && !ignoresValue {
		return Result{Refusal: errUnreadable}
	}
	result := Result{Existed: c.Exists, Value: c.Value}
	switch op.Kind {
	case Add:
		result.Refusal = add(c, c.Value, op.Value, errOverflow)
		result.Value = c.Value
	case Reserve:
		result.Refusal = reserve(op, c)
		result.Value = c.Value
	case Set:
		result.Changed = at.set(op, c)
	case Delete:
		if c.Exists {
			c.Remove()
		}
	case Rename:
		at.expire(&counters[op.to])
		result.Refusal = rename(c, &counters[op.to])
	case Expire:
		result.Changed = at.setExpiry(op, c)
	case Persist:
		if result.Changed = c.ExpiresMs != 0; result.Changed {
			c.ExpiresMs, c.Exact, c.Writes = 0, true, c.Writes+1
		}
	case TTL:
		if result.Value = -1; c.ExpiresMs != 0 {
			result.Value = max(c.ExpiresMs-at.now().EarliestMs, 0)
		}
	case Watch:
		op.writes = c.Writes
	case Raise:
		result.Changed = at.raise(op, c)
		tally.Pin(c, at.frozen)
	case Skip:
		result.Changed = tally.Skip(c, op.Value, *at.frozen, op.Flags.Has(KeepExpiry))
	case expireIfDue:
		result.Value = c.ExpiresMs
	case Get:
	}
	return result
}

func add(c *record.Counter, from, n int64, overflow *api.Refusal) *api.Refusal {
	if n > record.MaxSharedAmount || n < -record.MaxSharedAmount || c.Writes >= record.MaxSharedWrites {
		c.Exact = true
	}
	if n > 0 && from > math.MaxInt64-n || n < 0 && from < math.MinInt64-n {
		return overflow
	}
	c.Exists, c.Value, c.Writes = true, from+n, c.Writes+1
	return nil
}

// reserve takes a block above a floor. A sequence only rises, so a floor below any known value is below the true one.
func reserve(op *Op, c *record.Counter) *api.Refusal {
	from := max(c.Value, op.Floor, 0)
	// A floor that changes nothing is written too: the write that passed it may be in no host's journal.
	if from > c.Value {
		c.Exact = true
	}
	return add(c, from, op.Value, errUsedUp)
}

// raise never lowers a value, and never brings an expiry closer.
func (at *conditions) raise(op *Op, c *record.Counter) (changed bool) {
	value, expiresMs := op.Value, min(op.ExpiryMs, api.MaxUnixMs)
	c.Exact = true
	if c.Exists {
		outlivesOp := expiresMs != 0 && (c.ExpiresMs == 0 || c.ExpiresMs > expiresMs)
		// An entry that has expired speaks of an earlier life of the name, such as yesterday's.
		if outlivesOp && at.now().Refusal == nil && expiresMs < at.now().EarliestMs && c.ExpiresMs != 0 {
			return false
		}
		if value = max(value, c.Value); outlivesOp {
			expiresMs = c.ExpiresMs
		}
	}
	if changed = !c.Exists || value != c.Value || expiresMs != c.ExpiresMs; changed {
		c.Exists, c.Value, c.ExpiresMs, c.Writes = true, value, expiresMs, c.Writes+1
	}
	return changed
}

func rename(from, to *record.Counter) *api.Refusal {
	if !from.Exists {
		return errNoSuchKey
	}
	if from != to {
		to.Exists, to.Unreadable, to.Value, to.ExpiresMs = true, false, from.Value, from.ExpiresMs
		to.Exact, to.Writes = true, to.Writes+1
		from.Remove()
	}
	return nil
}

func (at *conditions) set(op *Op, c *record.Counter) bool {
	if op.Flags&IfAbsent != 0 && c.Exists || op.Flags&IfPresent != 0 && !c.Exists {
		return false
	}
	c.Exists, c.Unreadable, c.Value = true, false, op.Value
	c.Exact, c.Writes = true, c.Writes+1
	if op.Flags&(ExpireAt|ExpireIn) != 0 {
		at.expireAt(c, at.expiryOf(op))
	} else if op.Flags&KeepExpiry == 0 {
		c.ExpiresMs = 0
	}
	return true
}

// expiryOf returns a time that has passed on every clock if the Op asks for no time at all.
func (at *conditions) expiryOf(op *Op) int64 {
	switch {
	case op.Flags&ExpireIn == 0:
		return min(op.ExpiryMs, api.MaxUnixMs)
	case op.ExpiryMs <= 0:
		return at.now().EarliestMs
	}
	return min(at.now().LatestMs+min(op.ExpiryMs, api.MaxUnixMs), api.MaxUnixMs)
}

func (at *conditions) setExpiry(op *Op, c *record.Counter) bool {
	expiresMs, has := at.expiryOf(op), c.ExpiresMs != 0
	if has && op.Flags&(IfLater|IfSooner) != 0 {
		c.Exact = true
	}
	if !c.Exists || op.Flags&IfAbsent != 0 && has || op.Flags&IfPresent != 0 && !has ||
		op.Flags&IfLater != 0 && (!has || expiresMs <= c.ExpiresMs) || op.Flags&IfSooner != 0 && has && expiresMs >= c.ExpiresMs {
		return false
	}
	at.expireAt(c, expiresMs)
	return true
}

func (at *conditions) expireAt(c *record.Counter, expiresMs int64) {
	if sureMs := c.SureUntilMs(); sureMs == 0 || expiresMs < sureMs {
		c.Exact = true // hosts that add without reading rely on that time
	}
	c.ExpiresMs, c.SetsExpiry, c.Writes = expiresMs, true, c.Writes+1
	if expiresMs <= at.now().EarliestMs {
		c.Remove()
	}
}
