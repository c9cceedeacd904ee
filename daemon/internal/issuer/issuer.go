// Package issuer turns reserved time into IDs. It touches neither etcd nor a disk.
//
// It keeps two invariants. Every ID's tick lies inside a span that it was supplied with.
// Every ID is above the one before, whose tick was recorded in the state before it left.
package issuer

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
)

// Supply is everything that the issuer may use.
type Supply struct {
	Layout api.Layout
	Spans  []claim.Span
	// Trouble says why spans are missing or not being extended.
	Trouble health.Condition
	// Veto, if set, says that the peers find the clock far off. If it is ahead but was not seen to leap, spans
	// are still used: the peers' readings may only be old, as they are while etcd takes no writes.
	Veto health.Refusal
}

// Config is what an Issuer needs.
type Config struct {
	Watch        *clockguard.Watch
	State        *statedir.State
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
	spans        []tickSpan // in the order of their bits in the ID
	stopped      bool
	steps        clockguard.Steps
	lastMs       int64 // the last issued time
	cursor       cursor
	small, large queue
	totals       Totals
}

// tickSpan is a span in ticks.
type tickSpan struct {
	claim.Span
	bits                api.ID
	firstTick, lastTick int64
}

func (s *tickSpan) covers(tick int64) bool { return s.firstTick <= tick && tick <= s.lastTick }

// Totals counts the issuer's work since it started.
type Totals struct {
	Issued    uint64
	FullTicks uint64 // ticks that ran out with orders waiting
}

// New returns an issuer that refuses until it is supplied.
func New(config Config) *Issuer {
	return &Issuer{
		config: config, waiting: make(chan struct{}, 1), lastMs: config.State.LastIssuedMs(),
		supply: Supply{Trouble: health.Starting{}},
	}
}

// Supply replaces what the issuer may use. When it returns, no more is drawn from a span left out.
func (i *Issuer) Supply(supply Supply) {
	i.mu.Lock()
	defer i.mu.Unlock()
	layout, spans := supply.Layout, make([]tickSpan, len(supply.Spans))
	for n, span := range supply.Spans {
		earliest := claim.FirstNewTick(layout, i.lastMs)
		if known := slices.IndexFunc(i.spans, func(s tickSpan) bool { return s.Token == span.Token }); known >= 0 {
			earliest = i.spans[known].firstTick
		}
		first, last := span.Ticks(layout)
		spans[n] = tickSpan{Span: span, bits: layout.Compose(0, span.Slot, 0), firstTick: max(first, earliest), lastTick: last}
	}
	slices.SortFunc(spans, func(a, b tickSpan) int { return cmp.Compare(a.bits, b.bits) })
	i.supply, i.spans = supply, spans
}

// Stop ends issuing for good, and returns the last issued time.
func (i *Issuer) Stop() (lastIssuedMs int64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.stopped = true
	i.serve()
	i.config.State.Stop()
	return i.lastMs
}

// Report is the issuer's part of the status.
type Report struct {
	Totals
	Layout       api.Layout
	Refusal      health.Refusal // why an order would be refused now
	Spans        []claim.Span   // those that have not run out
	LastIssuedMs int64
}

// Report describes the issuer without issuing.
func (i *Issuer) Report() Report {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := i.observe()
	report := Report{Totals: i.totals, Layout: i.supply.Layout, Refusal: i.judge(now).refusal, LastIssuedMs: i.lastMs}
	if _, failure := i.config.State.Health(); failure != nil && report.Refusal == nil {
		report.Refusal = health.StorageFailed{Err: failure}
	}
	for _, span := range i.spans {
		if span.lastTick >= report.Layout.TickAt(now.WallMs()) {
			report.Spans = append(report.Spans, span.Span)
		}
	}
	return report
}

// Verdict returns the refusal that the clock and the supply call for now, if any.
func (i *Issuer) Verdict() *api.Refusal {
	i.mu.Lock()
	defer i.mu.Unlock()
	return health.Refuse(i.judge(i.observe()).refusal)
}

func (i *Issuer) observe() clockguard.Observation {
	now := i.config.Watch.Observe()
	if now.Steps != i.steps {
		i.steps = now.Steps
		i.config.Stepped()
	}
	return now
}
