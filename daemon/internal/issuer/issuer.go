// Package issuer turns reserved time into IDs. It never talks to etcd.
//
// It keeps two invariants. Every ID's tick lies inside a span that it was supplied with.
// Every ID is above the one before, whose tick reached the state file before it left.
package issuer

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
)

// Span is time of one slot that nobody else may use: after FloorMs, up to CeilingMs.
type Span struct {
	api.Slot
	Token     string `json:"token"`
	FloorMs   int64  `json:"floor_ms"`
	CeilingMs int64  `json:"ceiling_ms"`
}

// Supply is everything that the issuer may use.
type Supply struct {
	Layout api.Layout
	Spans  []Span
	// Trouble says why spans are missing or not being extended.
	Trouble string
	// Veto, if set, says that the peers find the clock ahead. Unless the clock was seen to leap, spans
	// are still used: the peers' readings may only be old, as they are while etcd takes no writes.
	Veto *api.Refusal
}

// Config is what an Issuer needs.
type Config struct {
	Watch        *clockguard.Watch
	State        *clockguard.State
	MaxClockWait time.Duration
	Rand         *rand.Rand
	// Stepped is called when a request finds that the clock was stepped. It must not block.
	Stepped func()
}

// Issuer is safe for concurrent use.
type Issuer struct {
	config  Config
	waiting chan struct{}

	mu           sync.Mutex
	supply       Supply
	lanes        []lane // in the order of their bits in the ID
	stopped      bool
	steps        clockguard.Steps
	lastMs       int64 // the last issued time
	recordedMs   int64 // what this process last put in the state file
	streak       int   // ticks in a row that were used
	cursor       cursor
	allowed      period // the open tick, for as long as the verdict on it stands
	small, large queue
	totals       Totals
}

// lane is a span in ticks.
type lane struct {
	Span
	bits                api.ID
	firstTick, lastTick int64
}

func (l lane) covers(tick int64) bool { return l.firstTick <= tick && tick <= l.lastTick }

type period struct{ startMs, endMs int64 }

func (p period) holds(unixMs int64) bool { return p.startMs <= unixMs && unixMs < p.endMs }

// Totals counts the issuer's work since it started.
type Totals struct {
	Issued    uint64
	FullTicks uint64 // ticks that ran out with orders waiting
}

// New returns an issuer that refuses until it is supplied.
func New(config Config) *Issuer {
	return &Issuer{
		config: config, waiting: make(chan struct{}, 1), lastMs: config.State.LastIssuedMs(),
		supply: Supply{Trouble: "the daemon is starting"},
	}
}

// Supply replaces what the issuer may use. When it returns, no more is drawn from a span left out.
func (i *Issuer) Supply(supply Supply) {
	i.mu.Lock()
	defer i.mu.Unlock()
	layout, lanes := supply.Layout, make([]lane, len(supply.Spans))
	for n, span := range supply.Spans {
		// A new claim starts on a new tick, so it cannot fall below an ID already issued.
		firstTick := max(layout.TickAt(i.lastMs), 0) + 1
		if known := slices.IndexFunc(i.lanes, func(l lane) bool { return l.Token == span.Token }); known >= 0 {
			firstTick = i.lanes[known].firstTick
		}
		lanes[n] = lane{
			Span: span, bits: layout.Compose(0, span.Slot, 0),
			firstTick: max(firstTick, layout.TickAt(span.FloorMs)+1), lastTick: layout.TickAt(span.CeilingMs),
		}
	}
	slices.SortFunc(lanes, func(a, b lane) int { return cmp.Compare(a.bits, b.bits) })
	i.supply, i.lanes, i.allowed = supply, lanes, period{}
}

// Stop ends issuing for good, and returns the last issued time.
func (i *Issuer) Stop() (lastIssuedMs int64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.stopped, i.allowed = true, period{}
	i.serve()
	if i.recordedMs > i.lastMs {
		_ = i.config.State.RecordIssued(i.lastMs) // failing that, the file errs on the safe side
	}
	return i.lastMs
}

// Report is the issuer's part of the status.
type Report struct {
	Totals
	Layout       api.Layout
	Refusal      *api.Refusal // what an order would get now
	Spans        []Span       // those that have not run out
	LastIssuedMs int64
}

// Report describes the issuer without issuing.
func (i *Issuer) Report() Report {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := i.observe()
	verdict := i.judge(now)
	report := Report{Totals: i.totals, Layout: i.supply.Layout, Refusal: verdict.refusal, LastIssuedMs: i.lastMs}
	if _, failure := i.config.State.Health(); failure != nil && report.Refusal == nil {
		report.Refusal = storageRefusal(failure)
	}
	for _, lane := range i.lanes {
		if lane.lastTick >= report.Layout.TickAt(now.WallMs()) {
			report.Spans = append(report.Spans, lane.Span)
		}
	}
	return report
}

// Verdict returns the refusal that the clock and the supply call for now, if any.
func (i *Issuer) Verdict() *api.Refusal {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.judge(i.observe()).refusal
}

func (i *Issuer) observe() clockguard.Observation {
	now := i.config.Watch.Observe()
	if now.Steps != i.steps {
		i.steps = now.Steps
		i.config.Stepped()
	}
	return now
}
