// Package core puts the daemon's parts together, and is all that a front end sees of them.
package core

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/daemon/internal/fleet/quota"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/daemon/internal/recovery"
	"snowflaked/daemon/internal/recovery/journal"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/retry"
)

const (
	// diskPatience is how long a round or a stop waits for the state file.
	diskPatience = 2 * time.Second
	// joinPatience lets a request that arrives with the daemon wait for etcd's first answer.
	joinPatience = time.Second
	// loadPatience is longer, as a standalone host issues IDs while its etcd is still loading.
	loadPatience = 3 * time.Second
	// maxListings bounds the memory of concurrent large reads from etcd.
	maxListings = 4
)

// Config is what a Core needs.
type Config struct {
	keeper.Settings
	Registry     *registry.Registry
	Disk         statedir.Disk
	Clock        clockguard.Clock
	MaxClockWait time.Duration
	HostName     string
	// NoBackup keeps the host from being chosen to keep one.
	NoBackup bool
	Version  string
	Log      hclog.Logger
	// BuiltIn is nil unless the cluster is the built-in one.
	BuiltIn *BuiltIn
	// OnCopy, if set, is called if the state directory may be a copy, before the state file stops saying so.
	OnCopy func() error
	// NewRand, if set, makes the sources of chance that decide what the daemon does. A simulation seeds them.
	NewRand func() *rand.Rand
	// WithStandaloneEtcd calls use on the etcd in the state directory of a host that has since joined a cluster.
	WithStandaloneEtcd func(ctx context.Context, use func(context.Context, *registry.Registry) error) error
}

// Core is safe for concurrent use.
type Core struct {
	// Fault is set in a daemon that could not start. Only Status, Metrics and Version work then.
	Fault     *api.Refusal
	Version   string
	Metrics   *Metrics
	Issuer    *issuer.Issuer
	Counters  *counter.Engine
	Sequences *sequence.Set
	Clock     *fleet.Clock
	Operator  *recovery.Operator

	config Config
	state  *statedir.State
	watch  *clockguard.Watch
	keeper *keeper.Keeper
	quota  *quota.Guard
	views  *keeper.LossDetector
	// These are nil on a standalone host, which keeps neither a journal nor a backup.
	journal   *journal.Journal
	recovery  *recovery.Host
	examined  chan struct{}
	wake      chan struct{}
	attempted chan struct{}
	listings  chan struct{}
	// lifetime ends when Run stops its workers, for the waits that are given no context.
	lifetime context.Context
	end      context.CancelFunc

	// endImport is nil unless the host has numbers from its time alone to import.
	endImport     func()
	importFailure atomic.Pointer[error]
	// hurriedAt is when a crowded journal last brought a round forward, in monotonic nanoseconds.
	hurriedAt atomic.Int64
	// refusesUntil is likewise until when admit does not wait, so that queued commands do not each wait in vain.
	refusesUntil atomic.Int64
}

// New loads the state. Nothing is sent to etcd until Run.
func New(config Config) (*Core, error) {
	state, err := statedir.Load(config.Disk, config.Clock)
	if err != nil {
		return nil, err
	}
	if state.Origin().Damaged {
		config.Log.Warn("one copy of the state record was damaged; using the other")
	}
	if origin := state.Origin(); config.OnCopy != nil && (origin.Copied || origin.RolledBack) {
		if err := config.OnCopy(); err != nil {
			return nil, err
		}
	}
	c := &Core{
		Version: config.Version, config: config, state: state, watch: clockguard.NewWatch(config.Clock), quota: quota.New(config.Registry),
		examined: make(chan struct{}, 1), wake: make(chan struct{}, 1), attempted: make(chan struct{}), listings: make(chan struct{}, maxListings),
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	c.Clock = newFleetClock(config)
	c.Issuer = issuer.New(issuer.Config{Watch: c.watch, State: state, MaxClockWait: config.MaxClockWait, Rand: config.newRand(), Stepped: c.wakeKeeper})
	c.views = keeper.NewLossDetector(config.Registry, c.now)
	hooks := c.wireNumbers()
	c.keeper, err = keeper.New(keeper.Config{
		Settings: config.Settings, Store: config.Registry, Detector: c.views, Hooks: hooks, State: state, Watch: c.watch, SeemsBehind: c.seemsBehind, Issuer: c.Issuer, Rand: config.newRand(),
		Log: config.Log, Self: config.self(), Standalone: config.Registry.Embedded(), Flush: c.flush, Member: config.BuiltIn.runsMember(),
	})
	if err != nil {
		return nil, err
	}
	if err := state.NoLive(); err != nil && !errors.Is(err, statedir.ErrNoMemoryDir) {
		config.Log.Warn(health.NoLiveRecord{Err: err}.String())
	}
	if c.mayImport() {
		if c.endImport = func() {}; config.BuiltIn.runsMember() {
			c.endImport = config.BuiltIn.Member.BeginImport()
		}
	}
	c.Metrics = newMetrics(c)
	config.Registry.Observe = c.Metrics.observeEtcd
	return c, nil
}

// Faulty returns a Core that refuses everything with the reason why the daemon could not start.
func Faulty(cause error, version string) *Core {
	c := &Core{Fault: api.Refuse(api.NoSlot, "%v", cause), Version: version}
	c.Metrics = newMetrics(c)
	return c
}

func (c Config) newRand() *rand.Rand {
	if c.NewRand != nil {
		return c.NewRand()
	}
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // never fails
	return rand.New(rand.NewChaCha8(seed))
}

func (c *Core) flush() error { return c.state.FlushWithin(diskPatience) }

func (c *Core) wakeKeeper() { retry.Signal(c.wake) }

// Keeper is for a simulation, which steps it in place of Run. wake is signalled when a step is due at once.
func (c *Core) Keeper() (_ *keeper.Keeper, wake <-chan struct{}) { return c.keeper, c.wake }

// Run works until ctx ends and then releases the slots. An error means that the daemon must exit.
func (c *Core) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	go c.state.KeepFlushed(ctx) // not waited for: a frozen disk must not hold up the stop
	var workers sync.WaitGroup
	for _, work := range []func(context.Context){c.Issuer.Run, c.Counters.Run, c.Sequences.Run, c.runRecovery, c.importStandalone, c.runMaintenance, c.runFleetReporting} {
		workers.Go(func() { work(ctx) })
	}
	err := c.keepSlots(ctx)
	stop()
	c.end()
	if err == nil {
		const releasePatience = 2 * etcdconn.CallTimeout
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releasePatience)
		defer cancel()
		if err := c.keeper.Release(ctx); err != nil {
			c.config.Log.Warn("could not release", "cause", err.Error())
		}
	}
	workers.Wait()
	if c.journal != nil {
		if err := c.journal.Close(diskPatience); err != nil {
			c.config.Log.Warn("could not flush the journal", "cause", err.Error())
		}
	}
	if err := c.flush(); err != nil {
		c.config.Log.Warn("could not flush the state file", "cause", err.Error())
	}
	return err
}

func (c *Core) keepSlots(ctx context.Context) error {
	attempted := sync.OnceFunc(func() { close(c.attempted) })
	defer attempted()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for changes := (health.ChangeLog{Log: c.config.Log}); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		case <-c.wake:
		}
		wait, err := c.keeper.Step(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
		if !c.keeper.Report().AwaitsBackup {
			attempted()
		}
		report, status := c.examine()
		changes.Note(report, status)
		c.noteStatus(status)
		timer.Reset(wait)
	}
}

// runMaintenance follows etcd's size and sweeps expired counters.
func (c *Core) runMaintenance(ctx context.Context) {
	const usageInterval = time.Minute
	c.AwaitFirstAttempt(ctx, joinPatience)
	var sweptAt time.Time
	for {
		c.quota.Refresh(ctx)
		if now := time.UnixMilli(c.config.Clock.Read().WallMs()); now.Sub(sweptAt).Abs() >= counter.SweepInterval && c.ready(ctx) == nil {
			if c.Counters.Sweep(ctx) == nil {
				sweptAt = now
			}
		}
		wait := usageInterval
		if usage := c.quota.Usage(); usage == nil || usage.QuotaBytes == 0 { // etcd has not answered yet
			wait = joinPatience
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

// AwaitFirstAttempt waits, up to a limit, until the daemon has tried once to get its slots.
func (c *Core) AwaitFirstAttempt(ctx context.Context, limit time.Duration) {
	retry.SleepOrWake(ctx, limit, c.attempted)
}

func (c *Core) ready(ctx context.Context) error {
	if !c.keeper.Report().Joined {
		patience := joinPatience
		if c.config.Registry.Embedded() {
			patience = loadPatience
		}
		c.AwaitFirstAttempt(ctx, patience)
	}
	report := c.keeper.Report()
	if !report.Joined {
		return errors.New(report.Trouble.String())
	}
	return nil
}
