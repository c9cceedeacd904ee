// Package keeper runs the rounds that keep a host in its cluster: on the list, in its slots, and aware of a loss.
// A round reads etcd and the clock, asks packages claim and tally, writes, stores the result and publishes one view.
//
// It starts no goroutine and never sleeps, so a simulation can drive it step by step.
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
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// Store is the part of etcd that the keeper uses; *registry.Registry documents it.
type Store interface {
	Name() string
	Guard(memory registry.Memory)
	CreateCluster(ctx context.Context, id string, layout api.Layout, settling time.Duration) error
	RaiseFormat(ctx context.Context, view record.ClusterView) error
	ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (record.Snapshot, error)
	ListSlots(ctx context.Context) (record.Snapshot, error)
	WriteSlot(ctx context.Context, write record.SlotWrite) (bool, error)
	Enlist(ctx context.Context, view record.ClusterView, entry registry.Enlistment) error
	Leave(ctx context.Context) error
	Expect(etcdID uint64)
	Grant(ctx context.Context, ttl time.Duration) (record.Lease, error)
	Renew(ctx context.Context, lease record.Lease) error
	Revoke(ctx context.Context, lease record.Lease) error
}

// Config is what a Keeper needs.
type Config struct {
	Settings
	Store Store
	// Detector examines the reads of that Store. New sets its hooks.
	Detector *LossDetector
	// Standalone is set if Store is the embedded etcd.
	Standalone bool
	// State has been loaded. New begins it.
	State *statedir.State
	// Flush flushes State, but need not wait long for a stalled disk.
	Flush  func() error
	Watch  *clockguard.Watch
	Issuer *issuer.Issuer
	Rand   *rand.Rand
	Log    hclog.Logger
	// SeemsBehind, if set, says that the clock should be compared with the peers' again. It must not block.
	SeemsBehind func() bool
	// Self is the host, pid and version to publish.
	Self record.Holder
	// Member is set if the host runs a member of etcd.
	Member bool
	Hooks
}

// Hooks ties the rest of the daemon to the rounds. Any may be nil, and none may block.
type Hooks struct {
	// Wake asks for Step to be called at once.
	Wake func()
	// CanBackUp says whether the host is able to keep a backup now.
	CanBackUp func() bool
	// OnView is called with each examined view, before it is published.
	OnView func(record.ClusterView)
	// OnEtcdAway is called when etcd has not answered a read.
	OnEtcdAway func()
	// OnTwin is called when the process finds that it has one.
	OnTwin func()
	// OnMove is called when the host enters another cluster.
	OnMove func()
}

const (
	clockCheckInterval = time.Second
	retryInterval      = 500 * time.Millisecond
	minRoundInterval   = 10 * time.Millisecond
)

// membership is how far a process is in its cluster.
type membership int

const (
	away     membership = iota // the flags have changed, so the stored claims may be another cluster's
	presumed                   // the flags are the same as before
	accepted                   // the cluster record fits, and reads are searched for lost history
	joined                     // one such read has been made
)

// Keeper is used by one goroutine, apart from the methods that say otherwise.
type Keeper struct {
	Config
	plan       plan // zero until the layout is known
	membership membership
	held       []*heldSlot
	presence
	// These are set from any goroutine.
	hurried, counting, twin atomic.Bool

	// now is the clock as it was read at the start of the round, or after etcd's latest snapshot.
	now   clockguard.Observation
	steps clockguard.Steps
	dueAt time.Duration // monotonic, like every field that ends in At
	// soonestAt is when a round may be brought forward to. After a failure that is no sooner than the retry.
	soonestAt time.Duration

	vetted   bool // the clock has been compared with the peers'
	vettedAt time.Duration
	veto     health.Refusal
	taken    int // how many slots of the pool others had at the last listing

	trouble, shortage, warning health.Condition
	report                     atomic.Pointer[Report]
}

// Report is the keeper's part of the status.
type Report struct {
	Joined    bool // the cluster record has been read and fits
	ClusterID string
	Pool      record.Pool // zero until the layout is known
	Reserve   time.Duration
	Trouble   health.Condition // why the host is not fully registered; nil if it is
	Warning   health.Condition
	// AwaitsBackup is set while a slot has been won, and is not yet in another host's backup.
	AwaitsBackup bool
	// HasClaim is set while a claim has time left, even one that is not usable yet.
	HasClaim bool
}

// New checks the settings against the stored state, and resumes what the last process left.
func New(config Config) (*Keeper, error) {
	k := &Keeper{Config: config, trouble: health.AwaitingEtcd{Where: config.Store.Name()}, now: config.Watch.Observe()}
	k.Detector.OnView, k.Detector.OnTwin = k.noteView, k.noteTwin
	memo := k.State.Memo()
	if err := k.checkFlags(memo); err != nil {
		return nil, err
	}
	if k.membership == presumed {
		k.Store.Expect(memo.EtcdID)
	}
	if err := k.State.Begin(k.resume(memo)); err != nil {
		return nil, err
	}
	k.store()
	k.publish()
	return k, nil
}

// Report is safe to call from any goroutine.
func (k *Keeper) Report() Report { return *k.report.Load() }

// Hurry brings the next round forward. It is safe to call from any goroutine.
func (k *Keeper) Hurry() {
	if !k.hurried.Swap(true) {
		call(k.Wake)
	}
}

func call(hook func()) {
	if hook != nil {
		hook()
	}
}

func (k *Keeper) noteTwin() {
	k.twin.Store(true)
	call(k.OnTwin)
	k.Hurry()
}

// fatalError ends the daemon: it is in the wrong cluster, and no retry will change that.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func isFatal(err error) bool {
	_, fatal := errors.AsType[fatalError](err)
	return fatal || errors.Is(err, record.ErrNewerFormat)
}

// isOvertaken reports whether etcd has answered, but had changed since it was read.
func isOvertaken(err error) bool {
	return errors.Is(err, registry.ErrStale) || errors.Is(err, registry.ErrClusterChanged)
}

func (k *Keeper) noteFailedRead(ctx context.Context, err error) {
	if !isFatal(err) && !isOvertaken(err) && !errors.Is(ctx.Err(), context.Canceled) {
		call(k.OnEtcdAway)
	}
}

// Step does what is due, and returns how long to wait before the next. It should be called
// sooner when the clock is stepped. An error is final, and the issuer has been stopped.
func (k *Keeper) Step(ctx context.Context) (time.Duration, error) {
	k.now = k.Watch.Observe()
	k.giveWayToTwin()
	if k.now.Steps != k.steps {
		k.noteStep()
	}
	if k.hurried.Swap(false) {
		k.dueAt = min(k.dueAt, k.soonestAt)
	}
	if k.now.Mono >= k.dueAt || k.now.Leap > 0 && k.veto == nil {
		if err := k.round(ctx); err != nil {
			return 0, err
		}
	} else {
		k.followClock()
	}
	if k.now.Steps != k.steps {
		return 0, nil
	}
	return min(max(k.dueAt-k.now.Mono, 0), clockCheckInterval), nil
}

func (k *Keeper) noteStep() {
	k.Log.Warn("the clock was stepped", "by", k.now.Steps.Latest.Round(time.Millisecond).String())
	towardsPeers := k.now.Steps.Backward != k.steps.Backward
	if _, lagging := k.veto.(health.BehindPeers); lagging {
		towardsPeers = k.now.Steps.Forward != k.steps.Forward
	}
	if towardsPeers && k.veto != nil {
		k.veto = nil // it was about another clock, and etcd may not be there to lift it
		k.publish()
	}
	k.steps, k.dueAt = k.now.Steps, k.now.Mono
}

func (k *Keeper) round(ctx context.Context) error {
	start := k.now
	k.dueAt, k.shortage = start.Mono+k.LeaseTTL/3, nil
	renewErr := k.renewLease(ctx)
	err := k.reconcile(ctx)
	k.now = k.Watch.Observe()
	k.giveWayToTwin()
	if isFatal(err) {
		k.Issuer.Stop()
		k.distrustClaims()
		return err
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the daemon is stopping, and Release comes next
	}
	k.soonestAt = k.now.Mono + minRoundInterval
	switch {
	case isOvertaken(err):
		err, k.dueAt = nil, k.now.Mono+k.jitter(minRoundInterval) // the next read says more
	case err != nil:
		k.carryOnUnanswered(start)
	default:
		err = renewErr
	}
	if err != nil {
		k.dueAt = k.now.Mono + k.jitter(k.retryAfter(start))
		k.soonestAt = k.dueAt
	}
	k.trouble = k.diagnose(err)
	k.store()
	k.publish()
	return nil
}

// reconcile makes etcd and the claims agree.
func (k *Keeper) reconcile(ctx context.Context) error {
	cluster, err := k.refresh(ctx)
	if err != nil {
		k.noteFailedRead(ctx, err)
		return err
	}
	wrote, err := k.enlist(ctx, cluster)
	if wrote && err == nil {
		cluster, err = k.refresh(ctx)
	}
	if err != nil {
		return err
	}
	if cluster.Examined && !k.Standalone && cluster.Self.Listing.Created == 0 {
		return registry.ErrStale // it has lost its place again
	}
	if !k.trustsClock() || k.SeemsBehind != nil && k.SeemsBehind() {
		if err := k.vetClock(ctx); err != nil {
			return err
		}
	}
	wrote = false
	for _, held := range slices.Clone(k.held) {
		applied, err := k.writeIfDue(ctx, held, cluster)
		if err != nil {
			return err
		}
		wrote = wrote || applied
	}
	if wrote {
		if cluster, err = k.refresh(ctx); err != nil {
			return err
		}
	}
	err = k.acquireMissing(ctx, cluster)
	k.awaitBackup(k.Detector.Latest())
	return err
}

// carryOnUnanswered decides what etcd would have been asked about.
func (k *Keeper) carryOnUnanswered(start clockguard.Observation) {
	for _, held := range k.held {
		if k.membership != away {
			held.Claim = claim.Unanswered(held.Claim)
		}
	}
	if k.veto == nil && start.Leap > 0 {
		// With nobody to ask, follow the clock. Nothing more is reserved until it has been compared.
		k.vetted = false
		k.Watch.Trust(start.Reading)
		k.now = k.Watch.Observe()
	}
}

func (k *Keeper) diagnose(err error) health.Condition {
	switch {
	case err != nil:
		return health.EtcdFailed{Err: err}
	case k.veto != nil:
		return health.NotReserving{Because: k.veto}
	case k.awaitsBackup():
		return health.AwaitingBackup{}
	case k.shortage == nil && slices.ContainsFunc(k.held, func(h *heldSlot) bool { return !k.isRegistered(h) }):
		return health.LeaseLost{}
	}
	return k.shortage
}

// awaitsBackup reports whether IDs wait for nothing but a backup.
func (k *Keeper) awaitsBackup() bool {
	return slices.ContainsFunc(k.held, func(h *heldSlot) bool { return h.backup.holdsBack && h.CeilingMs < k.now.WallMs() })
}

// retryAfter pauses a host that has no slot for as long as its failed round took,
// so that a fleet starting at once does not keep a slow etcd slow.
func (k *Keeper) retryAfter(start clockguard.Observation) time.Duration {
	if len(k.spans()) > 0 {
		return retryInterval
	}
	return max(retryInterval, min(k.now.Mono-start.Mono, k.LeaseTTL/2)) // the process may have been paused
}

// wakeIn brings the next round forward.
func (k *Keeper) wakeIn(d time.Duration) {
	k.dueAt = min(k.dueAt, k.now.Mono+min(d, k.LeaseTTL)) // a wait of centuries would overflow
}

// jitter spreads a fleet's retries over d to 2d.
func (k *Keeper) jitter(d time.Duration) time.Duration {
	return d + time.Duration(k.Rand.Int64N(int64(d)))
}

func (k *Keeper) newClusterID() string {
	return fmt.Sprintf("%016x%016x", k.Rand.Uint64(), k.Rand.Uint64())
}

func (k *Keeper) spans() (spans []claim.Span) {
	for _, held := range k.held {
		if held.Usable() && k.membership != away {
			spans = append(spans, held.Span)
		}
	}
	return spans
}

// publish tells the issuer and the status. What adds time is stored first, so that a crash takes none away.
// What takes time away is published first.
func (k *Keeper) publish() {
	k.report.Store(&Report{
		Joined: k.membership == joined, ClusterID: k.State.Memo().Home.ClusterID,
		Pool: k.plan.pool, Reserve: k.plan.reserve, Trouble: k.trouble, Warning: k.warning, AwaitsBackup: k.awaitsBackup(),
		HasClaim: slices.ContainsFunc(k.held, func(h *heldSlot) bool { return h.Standing != claim.Retired && h.CeilingMs >= k.now.WallMs() }),
	})
	k.Issuer.Supply(issuer.Supply{Layout: k.plan.layout, Spans: k.spans(), Trouble: k.trouble, Veto: k.veto})
}
