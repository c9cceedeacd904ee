package api

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// PublishedLayout is a layout as its owner describes it, for reading IDs and not for making them.
// Its fields have any names and any order and may fill all 64 bits, so its IDs are unsigned.
type PublishedLayout struct {
	clock  Layout  // only the time field, the epoch and the tick are set
	fields []Field // from high bits to low
}

// Field is a named range of an ID's bits.
type Field struct {
	Name string
	field
}

// Of returns the field's value in an ID. The zero Field gives 0.
func (f Field) Of(id uint64) uint64 { return id >> f.shift & (1<<f.bits - 1) }

func (f Field) isTime() bool {
	return slices.Contains([]string{"time", "timestamp", "ts", "seconds", "delta_seconds", "milliseconds", "millis", "ms"}, f.Name)
}

func (f Field) isUnused() bool {
	return slices.Contains([]string{"sign", "unused", "reserved"}, f.Name)
}

func (f Field) repeats(other Field) bool {
	return f.Name == other.Name || f.isTime() && other.isTime()
}

// Published returns the same layout as a PublishedLayout.
func (l Layout) Published() PublishedLayout {
	published := PublishedLayout{clock: Layout{time: l.time, epochMs: l.epochMs, tickMs: l.tickMs}}
	for name, f := range l.fieldsByName() {
		if f.bits > 0 {
			published.fields = append(published.fields, Field{name, *f})
		}
	}
	slices.SortFunc(published.fields, func(a, b Field) int { return cmp.Compare(b.shift, a.shift) })
	return published
}

// Epoch is the time of tick 0.
func (l PublishedLayout) Epoch() time.Time { return l.clock.Epoch() }

// End is when the time field runs out.
func (l PublishedLayout) End() time.Time { return l.clock.End() }

// Fields returns the fields from high bits to low, without the time and the unused bits.
func (l PublishedLayout) Fields() []Field {
	return slices.DeleteFunc(slices.Clone(l.fields), func(f Field) bool { return f.isTime() || f.isUnused() })
}

// UnixMs returns when an ID was made. It reports false for a number that the layout cannot have made.
func (l PublishedLayout) UnixMs(id uint64) (int64, bool) {
	top, tick := l.fields[0], int64(Field{field: l.clock.time}.Of(id))
	if id>>top.shift != top.Of(id) || top.Of(id) != 0 && top.Name == "sign" || tick > l.clock.LastTick() {
		return 0, false
	}
	return l.clock.StartOf(tick), true
}

// Bounds returns the lowest and highest ID that can be made from one time to another, both included.
// Where fields come before the time, a period has one range for each of their values, and leading must give those values.
func (l PublishedLayout) Bounds(from, to time.Time, leading map[string]int64) (lowest, highest uint64, err error) {
	clock := l.clock
	first, last := max(clock.TickAt(from.UnixMilli()), 0), min(clock.TickAt(to.UnixMilli()), clock.LastTick())
	switch {
	case to.Before(from):
		return 0, 0, fmt.Errorf("the period ends (%s) before it begins (%s)", FormatTime(to), FormatTime(from))
	case first > last:
		return 0, 0, fmt.Errorf("the period is outside the layout's time, %s to %s", FormatTime(l.Epoch()), FormatTime(l.End()))
	}
	prefix, err := l.bitsBeforeTime(leading)
	if err != nil {
		return 0, 0, err
	}
	shift := clock.time.shift
	return prefix | uint64(first)<<shift, prefix | uint64(last)<<shift | (1<<shift - 1), nil
}

func (l PublishedLayout) bitsBeforeTime(values map[string]int64) (uint64, error) {
	leading := l.fields[:slices.IndexFunc(l.fields, Field.isTime)]
	for name := range values {
		if !slices.ContainsFunc(leading, func(f Field) bool { return f.Name == name }) {
			return 0, fmt.Errorf("the layout has no field %.40q before its time, and only such a field narrows the range", name)
		}
	}
	var bits uint64
	for _, f := range leading {
		value, given := values[f.Name]
		if !given && !f.isUnused() {
			return 0, fmt.Errorf("%s comes before the time, so each %[1]s has a range of its own; name one, as in --field %[1]s=0", f.Name)
		}
		if value < 0 || value>>f.bits != 0 {
			return 0, fmt.Errorf("%s is from 0 to %d, not %d", f.Name, f.size()-1, value)
		}
		bits |= uint64(value) << f.shift
	}
	return bits, nil
}
