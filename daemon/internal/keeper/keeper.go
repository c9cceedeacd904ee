// Package keeper runs the life of a host's claims: it acquires slots in etcd, extends them,
// notices their loss, and supplies the issuer with what is safe to use.
//
// It starts no goroutine and never sleeps, so a simulation can drive it step by step.
// The numbered rules in its comments are those of docs/how-it-works.md.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/registry"
)

// Store is the part of etcd that the keeper uses; *registry.Registry documents it.
type Store interface {
	Name() string
	CreateCluster(ctx context.Context, id string, layout api.Layout, settling time.Duration) error
	ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (registry.Snapshot, error)
	ListSlots(ctx context.Context) (registry.Snapshot, error)
	WriteSlot(ctx context.Context, write registry.SlotWrite) (bool, error)
	Grant(ctx context.Context, ttl time.Duration) (registry.Lease, error)
	Renew(ctx context.Context, lease registry.Lease) error
	Revoke(ctx context.Context, lease registry.Lease) error
}

// Config is what a Keeper needs.
type Config struct {
	Settings
	Store  Store
	State  *clockguard.State
	Watch  *clockguard.Watch
	Issuer *issuer.Issuer
	Rand   *rand.Rand
	Log    hclog.Logger
	// Self is the host, pid and version to publish.
	Self registry.Holder
}

const (
	clockCheckInterval = time.Second
	retryInterval      = 500 * time.Millisecond
)

// Keeper is used by one goroutine, apart from Report.
type Keeper struct {
	Config
	plan      plan // zero until the layout is known
	clusterID string
	joined    bool
	seats     []*seat
	stored    []byte // the claims as last written to disk

	steps    clockguard.Steps
	vetted   bool          // the clock has been compared with the peers'
	vettedAt time.Duration // monotonic, like every field that ends in At
	veto     *api.Refusal

	dueAt    time.Duration
	trouble  string
	shortage string
	warning  string
	report   atomic.Pointer[Report]
}

// Report is the keeper's part of the status.
type Report struct {
	Joined    bool // the cluster record has been read and fits
	Vetted    bool // the clock has been compared with the peers', and agrees
	ClusterID string
	Reserve   time.Duration
	Trouble   string // why the host is not fully registered; empty if it is
	Warning   string
}

// New checks the settings against the stored state, and resumes what the last process left.
func New(config Config) (*Keeper, error) {
	k := &Keeper{Config: config, trouble: "waiting for a first answer from " + config.Store.Name()}
	k.Self.Process = k.newToken()
	memo := k.State.Memo()
	k.clusterID = memo.ClusterID
	layout := k.Layout
	switch {
	case layout.IsZero():
		layout = memo.Layout
	case !memo.Layout.IsZero() && memo.Layout != layout:
		return nil, fmt.Errorf("the flags give layout %s, but the state directory was used with layout %s; "+
			"IDs of two layouts can collide, so drop the layout flags or use a new --state-dir", layout, memo.Layout)
	}
	if !layout.IsZero() {
		var err error
		if k.plan, err = k.planFor(layout); err != nil {
			return nil, err
		}
		k.resume()
	}
	k.supply()
	return k, nil
}

// Report is safe to call from any goroutine.
func (k *Keeper) Report() Report { return *k.report.Load() }

// fatalError ends the daemon: it is in the wrong cluster, and no retry will change that.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Step does what is due, and returns how long to wait before the next. It should be called
// sooner when the clock is stepped. An error is final, and the issuer has been stopped.
func (k *Keeper) Step(ctx context.Context) (time.Duration, error) {
	now := k.Watch.Observe()
	if now.Steps != k.steps {
		k.Log.Warn("the clock was stepped", "by", now.Steps.Latest.Round(time.Millisecond).String())
		if now.Steps.Backward != k.steps.Backward && k.veto != nil {
			k.veto = nil // it was about another clock, and etcd may not be there to lift it
			k.supply()
		}
		k.steps, k.dueAt = now.Steps, now.Mono
	}
	if now.Mono >= k.dueAt || now.Leap > 0 && k.veto == nil {
		if err := k.round(ctx); err != nil {
			return 0, err
		}
	}
	if now = k.Watch.Observe(); now.Steps != k.steps {
		return 0, nil
	}
	return min(max(k.dueAt-now.Mono, 0), clockCheckInterval), nil
}

func (k *Keeper) round(ctx context.Context) error {
	start := k.Watch.Observe()
	k.dueAt, k.shortage = start.Mono+k.LeaseTTL/3, ""
	renewErr := k.renewLeases(ctx)
	err := k.tendAll(ctx)
	if _, fatal := errors.AsType[fatalError](err); fatal || errors.Is(err, registry.ErrNewerFormat) {
		k.Issuer.Stop()
		if len(k.spans()) > 0 {
			err = errors.Join(err, k.State.EraseClaims())
		}
		return err
	}
	if err == nil {
		err = renewErr
	} else if k.veto == nil && start.Leap > 0 {
		// With nobody to ask, follow the clock. Nothing more is reserved until it has been compared.
		k.Watch.Trust(start.Reading)
		k.vetted = false
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		k.trouble, k.dueAt = err.Error(), k.Watch.Observe().Mono+k.jitter(k.retryAfter(start.Mono))
	case k.veto != nil:
		k.trouble = "no more time is being reserved: " + k.veto.Message
	case k.shortage == "" && slices.ContainsFunc(k.seats, func(s *seat) bool { return !s.registered }):
		k.trouble = "the slot's lease was lost; registering again"
	default:
		k.trouble = k.shortage
	}
	k.store()
	k.supply()
	return nil //nolint:nilerr // the failure is now k.trouble, and the next round tries again
}

func (k *Keeper) tendAll(ctx context.Context) error {
	snapshot, err := k.join(ctx)
	if err != nil {
		return err
	}
	views := make(map[*seat]registry.SlotView, len(k.seats))
	for n, seat := range slices.Clone(k.seats) {
		views[seat] = snapshot.Slots[n]
		k.review(seat, snapshot.Slots[n])
	}
	if !k.trusts(k.Watch.Observe()) {
		if err := k.vetClock(ctx); err != nil {
			return err
		}
	}
	for _, seat := range slices.Clone(k.seats) {
		if err := k.tend(ctx, seat, snapshot.Cluster, views[seat]); err != nil {
			return err
		}
	}
	return k.fill(ctx, snapshot.Cluster)
}

// retryAfter pauses a host that has no slot for as long as its failed round took,
// so that a fleet starting at once does not keep a slow etcd slow.
func (k *Keeper) retryAfter(startedAt time.Duration) time.Duration {
	if len(k.spans()) > 0 {
		return retryInterval
	}
	return max(retryInterval, k.Watch.Observe().Mono-startedAt)
}

// wakeIn brings the next round forward.
func (k *Keeper) wakeIn(d time.Duration) {
	k.dueAt = min(k.dueAt, k.Watch.Observe().Mono+min(d, k.LeaseTTL)) // a wait of centuries would overflow
}

// jitter spreads a fleet's retries over d to 2d.
func (k *Keeper) jitter(d time.Duration) time.Duration {
	return d + time.Duration(k.Rand.Int64N(int64(d)))
}

func (k *Keeper) newToken() string {
	return fmt.Sprintf("%016x%016x", k.Rand.Uint64(), k.Rand.Uint64())
}

// spans returns the claims that etcd has acknowledged (rule 1).
func (k *Keeper) spans() (spans []issuer.Span) {
	for _, seat := range k.seats {
		if seat.confirmed {
			spans = append(spans, seat.Span)
		}
	}
	return spans
}

func (k *Keeper) supply() {
	k.report.Store(&Report{Joined: k.joined, Vetted: k.vetted, ClusterID: k.clusterID, Reserve: k.plan.reserve, Trouble: k.trouble, Warning: k.warning})
	k.Issuer.Supply(issuer.Supply{Layout: k.plan.layout, Spans: k.spans(), Trouble: k.trouble, Veto: k.veto})
}

func utc(unixMs int64) time.Time { return time.UnixMilli(unixMs).UTC() }
