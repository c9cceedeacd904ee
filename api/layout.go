package api

import (
	"cmp"
	"fmt"
	"time"
)

// Layout says how an ID's bits are divided and how its time is counted.
// Layouts are comparable; the zero Layout means "not known".
type Layout struct {
	time, datacenter, worker, sequence field
	epochMs, tickMs                    int64
}

type field struct{ bits, shift uint8 }

func (f field) size() int64           { return 1 << f.bits }
func (f field) of(id ID) int64        { return int64(id) >> f.shift & (f.size() - 1) }
func (f field) holding(n int64) int64 { return n << f.shift }

// Slot is the datacenter and worker numbers that one daemon puts in its IDs.
type Slot struct {
	Datacenter int `json:"datacenter"`
	Worker     int `json:"worker"`
}

func (s Slot) String() string { return fmt.Sprintf("%d/%d", s.Datacenter, s.Worker) }

// Compare orders slots by datacenter, then worker.
func (s Slot) Compare(other Slot) int {
	return cmp.Or(s.Datacenter-other.Datacenter, s.Worker-other.Worker)
}

// IsZero reports whether the layout is unknown.
func (l Layout) IsZero() bool { return l == Layout{} }

// Epoch is the time of tick 0.
func (l Layout) Epoch() time.Time { return time.UnixMilli(l.epochMs).UTC() }

// Tick is the unit of the time field.
func (l Layout) Tick() time.Duration { return time.Duration(l.tickMs) * time.Millisecond }

// Datacenters is how many datacenter numbers there are: 1 if the layout has no such field.
func (l Layout) Datacenters() int { return int(l.datacenter.size()) }

// Workers is how many worker numbers there are in a datacenter.
func (l Layout) Workers() int { return int(l.worker.size()) }

// PerTick is how many IDs one slot yields in a tick.
func (l Layout) PerTick() int { return int(l.sequence.size()) }

// Step is the difference between a slot's consecutive IDs: 1 where the sequence is the low field.
func (l Layout) Step() int64 { return l.sequence.holding(1) }

// LastTick is the highest tick that an ID can carry.
func (l Layout) LastTick() int64 { return min(l.time.size()-1, l.TickAt(MaxUnixMs)-1) }

// End is when the time field runs out.
func (l Layout) End() time.Time { return time.UnixMilli(l.StartOf(l.LastTick() + 1)).UTC() }

// TickAt returns the tick that contains a Unix time, or -1 before the epoch.
func (l Layout) TickAt(unixMs int64) int64 {
	if unixMs < l.epochMs {
		return -1
	}
	return (unixMs - l.epochMs) / l.tickMs
}

// StartOf returns the Unix millisecond at which a tick begins.
func (l Layout) StartOf(tick int64) int64 { return l.epochMs + tick*l.tickMs }

// Compose builds an ID. Each argument must fit its field.
func (l Layout) Compose(tick int64, slot Slot, sequence int) ID {
	return ID(l.time.holding(tick) | l.datacenter.holding(int64(slot.Datacenter)) |
		l.worker.holding(int64(slot.Worker)) | l.sequence.holding(int64(sequence)))
}

// Decode takes an ID apart. It fails for an ID that the layout cannot have made.
func (l Layout) Decode(id ID) (Parts, error) {
	tick := int64(id) >> l.time.shift
	if id < 0 || tick > l.LastTick() {
		return Parts{}, fmt.Errorf("%d is outside the range of layout %s", id, l)
	}
	slot := Slot{Datacenter: int(l.datacenter.of(id)), Worker: int(l.worker.of(id))}
	return Parts{ID: id, UnixMs: l.StartOf(tick), Slot: slot, Sequence: int(l.sequence.of(id))}, nil
}

// Bounds returns the lowest and highest ID that can be made from one time to another, both included.
func (l Layout) Bounds(from, to time.Time) (lowest, highest ID, err error) {
	low, high, err := l.Published().Bounds(from, to, nil)
	return ID(low), ID(high), err
}

// UsableAt returns an error if no ID can be made at the given time.
func (l Layout) UsableAt(now time.Time) error {
	switch tick := l.TickAt(now.UnixMilli()); {
	case tick < 0:
		return fmt.Errorf("the epoch %s is in the future (the clock reads %s); correct the epoch or the clock", FormatTime(l.Epoch()), FormatTime(now))
	case tick > l.LastTick():
		return fmt.Errorf("the layout's time ran out on %s; it needs more time bits, a longer tick or a later epoch", FormatTime(l.End()))
	}
	return nil
}
