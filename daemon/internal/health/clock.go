package health

import (
	"fmt"
	"time"

	"snowflaked/api"
)

// ClockBehind is a clock that reads earlier than time which has been used.
type ClockBehind struct {
	Gap      time.Duration
	Of       UsedTime
	UsedMs   int64
	StateDir string
}

func (c ClockBehind) String() string {
	remedy := "issuing resumes when it catches up"
	if c.Gap > time.Minute {
		remedy = "correct the clock, or if it is right now, stop the daemon and run: snowflaked recover --state-dir " + c.StateDir
	}
	return fmt.Sprintf("the clock is %s behind %s (%s); %s", c.lasts(), c.Of, formatMs(c.UsedMs), remedy)
}

// Code implements Refusal.
func (ClockBehind) Code() api.Code { return api.ClockBehind }

func (c ClockBehind) lasts() time.Duration {
	return max(c.Gap.Round(time.Millisecond), time.Millisecond)
}

// UsedTime is what a clock can be behind.
type UsedTime string

// The kinds of used time.
const (
	LastID    UsedTime = "the last issued ID"
	Epoch     UsedTime = "the layout's epoch"
	SlotFloor UsedTime = "the time last used in this slot"
)

// ClockJumped is a leap that the peers have not been asked about yet.
type ClockJumped struct{ By time.Duration }

func (c ClockJumped) String() string {
	return fmt.Sprintf("the clock jumped %s forward and is being compared with the other hosts'; retry shortly", c.By.Round(time.Second))
}

// Code implements Refusal.
func (ClockJumped) Code() api.Code { return api.ClockAhead }

// ClockNotCompared is a clock that is followed for want of anybody to ask.
type ClockNotCompared struct{}

func (ClockNotCompared) String() string {
	return "the clock has not been compared with the other hosts' yet; retry shortly"
}

// Code implements Refusal.
func (ClockNotCompared) Code() api.Code { return api.ClockAhead }

// AheadOfPeers is a clock that most other hosts contradict.
type AheadOfPeers struct {
	By            time.Duration
	Behind, Peers int
}

func (c AheadOfPeers) String() string {
	return fmt.Sprintf("the clock is about %s ahead of %d of the %d other hosts; correct it, and issuing resumes", c.By.Round(time.Second), c.Behind, c.Peers)
}

// Code implements Refusal.
func (AheadOfPeers) Code() api.Code { return api.ClockAhead }

// BehindPeers is a clock that most other hosts have left far behind.
type BehindPeers struct {
	By           time.Duration
	Later, Peers int
}

func (c BehindPeers) String() string {
	return fmt.Sprintf("the clock is about %s behind %d of the %d other hosts; correct it, and issuing resumes", c.By.Round(time.Second), c.Later, c.Peers)
}

// Code implements Refusal.
func (BehindPeers) Code() api.Code { return api.ClockBehind }

// ClockOff is a clock that differs from the fleet's by enough to warn of.
type ClockOff struct {
	Ahead time.Duration // negative if it is behind
	// Witnesses is how many other clocks are visible. With none, Ahead is how far the clock has been stepped.
	Witnesses int
}

func (c ClockOff) String() string {
	direction := "ahead of"
	if c.Ahead < 0 {
		direction = "behind"
	}
	start := fmt.Sprintf("the clock is %s %s", c.Ahead.Abs().Round(100*time.Millisecond), direction)
	switch c.Witnesses {
	case 0:
		return start + " where it was before a step, and no other clock is visible, so counters expire late; correct it, or if it is right now, restart the daemon"
	case 1:
		return start + " the only other one that is visible, etcd's or a peer's, so counters expire late; check the time service on both"
	}
	return start + " the fleet's; check this host's time service"
}

// NotReserving is a claim that is not extended because of the clock.
type NotReserving struct{ Because Condition }

func (c NotReserving) String() string {
	return "no more time is being reserved: " + c.Because.String()
}

// CatchingUp is a host that acquires no slot until its clock has passed its last ID.
type CatchingUp struct{}

func (CatchingUp) String() string {
	return "the clock is behind the last issued ID"
}

// LayoutEnding is a layout in its last year.
type LayoutEnding struct{ End time.Time }

func (c LayoutEnding) String() string {
	return fmt.Sprintf("the layout's time runs out on %s; plan the move to a new layout", api.FormatTime(c.End))
}

// LayoutEnded is a clock past the layout's last tick.
type LayoutEnded struct{ End time.Time }

func (c LayoutEnded) String() string {
	return fmt.Sprintf("the layout's time ran out on %s; check the clock, or move to a new layout", api.FormatTime(c.End))
}

// Code implements Refusal.
func (LayoutEnded) Code() api.Code { return api.Exhausted }

// LayoutUnusable is a clock outside the layout's time, when a slot is to be acquired.
type LayoutUnusable struct{ Err error }

func (c LayoutUnusable) String() string {
	return c.Err.Error()
}
