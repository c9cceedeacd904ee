// Package claim holds every rule behind "never twice" for IDs, as pure functions of a claim, what etcd
// showed and the time. It has no I/O, no clock and no words for people.
//
// Two IDs are equal only if they have one slot, one tick and one sequence number. The issuer counts
// upward within a tick, so it is enough that each tick of a slot is opened once, by one process.
//
// Each slot has a mark in etcd: all its time up to there is taken. A claim is the time between the
// mark that it found, its floor, and the mark that it wrote, its ceiling. The argument has three steps.
//
//   - Claims on one slot never overlap: rules 1 to 6, in this file.
//   - One process at a time uses a claim, and starts above the last: rules 7 to 9, in resume.go.
//   - A claim means something in one history of one cluster: rules 10 to 12, in review.go and home.go.
//
// Package tally has the rules that notice a loss, and those for counters.
// None of this needs a right clock or a lease. clocks.go and lead.go only keep slots from being wasted.
package claim

import (
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// Span is time of one slot that nobody else may use: after FloorMs, up to CeilingMs.
type Span struct {
	api.Slot
	Token     string `json:"token"` // random; the mark bears it while the claim stands
	FloorMs   int64  `json:"floor_ms"`
	CeilingMs int64  `json:"ceiling_ms"`
}

// Standing is how far a claim can be relied on.
type Standing string

// The standings of a claim.
const (
	// Confirmed claims are issued from.
	Confirmed Standing = ""
	// A Bid has been or is about to be sent. It may land at any time.
	Bid Standing = "bid"
	// A Doubted claim was resumed from the disk alone. etcd is asked before it is used.
	Doubted Standing = "doubted"
	// A Retired claim is never used again. It is kept until the mark covers it.
	Retired Standing = "retired"
)

// Claim is a span and what is known of it. It is stored in this form.
type Claim struct {
	Span
	Standing Standing  `json:"standing,omitempty"`
	Since    time.Time `json:"since"`
	// Era is the history in which etcd last showed its mark.
	Era string `json:"era,omitempty"`
}

// Rule 1: use a ceiling only once etcd has shown it under the claim's token.
// Until then another host may win the same time. A write that timed out is settled by the same read.
func confirm(c Claim, cluster record.ClusterView, view record.SlotView) Claim {
	c.Standing, c.Era = Confirmed, cluster.Era.ID
	c.CeilingMs = max(c.CeilingMs, view.UntilMs())
	return c
}

// Usable reports whether IDs may be issued from a claim (rule 1).
func (c Claim) Usable() bool { return c.Standing == Confirmed }

// NewBid starts a claim on a slot that was seen free. Its span is empty.
//
// Rule 2: start above the mark that the last holder left. That holder may have used all time up to it.
func NewBid(cluster record.ClusterView, view record.SlotView, token string, nowMs int64) Claim {
	return Claim{
		Span:     Span{Slot: view.Slot, Token: token, FloorMs: floorAbove(cluster, view)},
		Standing: Bid, Since: utc(nowMs), Era: cluster.Era.ID,
	}
}

func floorAbove(cluster record.ClusterView, view record.SlotView) int64 {
	return max(view.UntilMs(), cluster.Layout.StartOf(0))
}

// Ticks returns the first and the last tick of a span.
//
// A tick belongs to the span that holds its start, so spans that do not overlap share no tick (rule 2).
func (s Span) Ticks(layout api.Layout) (first, last int64) {
	return layout.TickAt(s.FloorMs) + 1, layout.TickAt(s.CeilingMs)
}

// Write returns the write that sets a slot's mark.
//
// Rule 3: a write applies only if the slot is still as it was seen when the write was decided on.
// Otherwise two hosts could win one slot, or a delayed write could undo a later one.
// Registry.WriteSlot turns Seen into the guards of its transaction.
func Write(cluster record.ClusterView, seen record.SlotView, token string, untilMs, nowMs int64) record.SlotWrite {
	return record.SlotWrite{Cluster: cluster, Seen: seen, Mark: record.Mark{Until: utc(untilMs), Token: token, Clock: utc(nowMs)}}
}

// ExtendedMark returns the mark to write for a claim that wants the time up to wantedMs.
//
// Rule 4: only a release lowers a mark, however far the clock went back. The time below it may be in use.
func ExtendedMark(c Claim, view record.SlotView, wantedMs int64) int64 {
	return max(wantedMs, c.CeilingMs, view.UntilMs())
}

// ReleaseMark returns the mark that gives back the time which a claim did not use.
//
// Rule 5: never release below the floor, which earlier holders used, nor below the last issued time.
func ReleaseMark(c Claim, view record.SlotView, lastIssuedMs int64) int64 {
	usedMs := min(lastIssuedMs, max(c.CeilingMs, view.UntilMs()))
	return max(c.FloorMs, usedMs)
}

// AfterRelease returns what is left of a claim once its mark is lowered to markMs. A standalone host
// keeps the used part, which its next process extends without waiting for etcd.
//
// Rule 6: this must be on the disk before the release is sent. Otherwise a crash would leave a
// claim on time that another host is free to take.
func AfterRelease(c Claim, markMs int64, standalone bool) (left Claim, kept bool) {
	c.CeilingMs = markMs
	return c, standalone && c.Usable()
}

func utc(unixMs int64) time.Time { return time.UnixMilli(unixMs).UTC() }
