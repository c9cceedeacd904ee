// Package pgsql writes the SQL with which PostgreSQL makes IDs in a slot of its own.
//
// A sequence holds a place: a tick in its high bits, and below it a count of the calls in that tick.
// A place gives an ID only if its tick is the clock's and its count fits the layout's sequence field.
// No ID repeats, because nextval gives each place once and setval never returns to a place that gives an ID:
//
//  1. setval is called only under an advisory lock, and goes by the place seen under that lock.
//     It moves to a later tick, or in a full tick back to the first count that does not fit.
//  2. Other sessions go on calling nextval meanwhile, but cannot count up to the next tick. Once a tick is full,
//     each takes one place and waits for the lock, and a tick has more spare counts than there can be sessions.
//  3. A crash keeps every place that a committed row has, since the sequence is in the same log.
package pgsql

import (
	"embed"
	"fmt"
	"io"
	"math/bits"
	"strings"
	"text/template"
	"time"

	"snowflaked/api"
)

//go:embed *.sql.tmpl
var files embed.FS

// WriteGenerator writes the SQL that creates snowflake_id, snowflake_time and snowflake_first.
// Its IDs are dated after usedUntilMs.
func WriteGenerator(out io.Writer, layout api.Layout, slot api.Slot, usedUntilMs int64) error {
	return script{layout, slot, usedUntilMs}.write(out, "generator.sql.tmpl")
}

// WriteBackfill writes the SQL that creates pg_temp.snowflake_backfill, which dates IDs in the past.
func WriteBackfill(out io.Writer, layout api.Layout, slot api.Slot) error {
	return script{Layout: layout, Slot: slot}.write(out, "backfill.sql.tmpl")
}

// script gives the templates their numbers and expressions. None of it is a user's text.
type script struct {
	api.Layout
	Slot        api.Slot
	usedUntilMs int64
}

func (s script) write(out io.Writer, name string) error {
	parsed, err := template.ParseFS(files, name)
	if err != nil {
		return err
	}
	return parsed.Execute(out, s)
}

// maxTickBits lasts until the year 2527, and leaves a tick at least 2^18 spare counts. PostgreSQL allows fewer sessions.
const maxTickBits = 44

func log2(n int64) int { return bits.TrailingZeros64(uint64(n)) }

func (s script) EpochMs() int64 { return s.StartOf(0) }
func (s script) TickMs() int64  { return s.Tick().Milliseconds() }
func (s script) TimeShift() int { return log2(int64(s.Compose(1, api.Slot{}, 0))) }
func (s script) MaxTick() int64 { return min(s.LastTick(), 1<<maxTickBits-1) }
func (s script) MaxID() int64   { return s.LastTick()<<s.TimeShift() | (1<<s.TimeShift() - 1) }

// From and Until are the starts of the first and the last tick.
func (s script) From() string  { return api.FormatTime(s.Epoch()) }
func (s script) Until() string { return api.FormatTime(time.UnixMilli(s.StartOf(s.MaxTick()))) }

// CountBits is the width of a place's count, and SequenceBits that of the counts which give an ID.
func (s script) CountBits() int    { return 63 - bits.Len64(uint64(s.MaxTick())) }
func (s script) CountMask() int64  { return 1<<s.CountBits() - 1 }
func (s script) SequenceBits() int { return log2(int64(s.PerTick())) }
func (s script) SpareBits() int    { return s.CountBits() - s.SequenceBits() }

// Floor is the place at which the last tick of the slot's earlier users is full.
func (s script) Floor() int64 {
	return min(max(s.TickAt(s.usedUntilMs), 0), s.MaxTick())<<s.CountBits() | int64(s.PerTick())
}

// Sequence names the sequence. Each slot has its own, so a database that changes slots forgets nothing.
func (s script) Sequence() string {
	return fmt.Sprintf("snowflake_slot_%d_%d", s.Slot.Datacenter, s.Slot.Worker)
}

// Identity tells layouts apart. Unlike Layout.String, it stays the same when a preset is added.
func (s script) Identity() string {
	return fmt.Sprintf("%s epoch %d tick %dms", s.Fields(), s.EpochMs(), s.TickMs())
}

// Now is the SQL for the clock's tick. date_part is much faster than extract, and now() stands still in a transaction.
func (s script) Now() string {
	return fmt.Sprintf("floor((date_part('epoch', clock_timestamp()) * 1000 - %d) / %d)::bigint", s.EpochMs(), s.TickMs())
}

// TickOf is the SQL for the tick of a time, as an exact numeric.
func (s script) TickOf(moment string) string {
	return fmt.Sprintf("div(extract(epoch FROM %s AT TIME ZONE 'UTC') * 1000 - %d, %d)", moment, s.EpochMs(), s.TickMs())
}

// ID is the SQL for the ID of a place.
func (s script) ID(place string) string {
	slot := s.Compose(0, s.Slot, 0)
	if s.CountBits() == s.TimeShift() && s.Step() == 1 {
		return fmt.Sprintf("%s | %d", place, slot) // saves the fast path a second currval
	}
	return fmt.Sprintf("((%s >> %d) << %d) | ((%[1]s & %[4]d) << %d) | %d", place, s.CountBits(), s.TimeShift(), s.PerTick()-1, log2(s.Step()), slot)
}

// FirstCount is the SQL for the count at which a quiet tick starts. As in the daemon, it is the sum of up to three draws,
// which keeps id % n even. They come from a hash, since random() would disturb a session's setseed.
func (s script) FirstCount(tick string) string {
	const drawBits = 10
	if s.Step() != 1 {
		return "0"
	}
	draws := []string{fmt.Sprintf("(hashint8(%s) & %d)", tick, min(s.PerTick(), 1<<drawBits)-1)}
	for draw := 1; draw < min(3, s.PerTick()>>drawBits); draw++ {
		draws = append(draws, fmt.Sprintf("((hashint8(%s) >> %d) & %d)", tick, draw*drawBits, 1<<drawBits-1))
	}
	return strings.Join(draws, " + ")
}
