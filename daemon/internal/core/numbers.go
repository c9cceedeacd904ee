package core

import (
	"context"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/daemon/internal/recovery"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/daemon/internal/recovery/journal"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

// wireNumbers sets up counters, sequences and their recovery. It returns what ties them to the keeper's rounds.
func (c *Core) wireNumbers() keeper.Hooks {
	store, host := c.config.Registry, c.config.self().Host
	c.Counters = counter.New(counter.Config{
		Registry: store, Views: c.views, Quota: c.quota, Ready: c.ready, Admit: c.admit, Attempt: c.attempt, Keep: c.keep, Now: c.moment,
		Closed: func(view record.ClusterView) *api.Refusal { return health.Refuse(c.closed(view)) },
	})
	c.Sequences = sequence.NewSet(sequence.Config{
		Registry: store, Submit: c.Counters.Submit, Ready: c.ready, Latest: c.views.Latest, News: c.views.Subscribe(), Host: host,
		Reserve: func() time.Duration { return c.keeper.Report().Reserve },
	})
	parts := recovery.Config{Registry: store, Views: c.views, Counters: c.Counters, Sequences: c.Sequences, Ready: c.ready, Now: c.now}
	if c.Operator = recovery.NewOperator(parts); store.Embedded() {
		return keeper.Hooks{Wake: c.wakeKeeper}
	}
	c.journal = journal.Open(c.config.Disk.File(journal.FileName), c.state, store.Identity)
	putsBack := counter.NewStore(store, c.views)
	putsBack.PutsBack = true
	c.recovery = recovery.NewHost(recovery.HostConfig{
		Config: parts, Store: putsBack, Quota: c.quota, Journal: c.journal, FlushState: c.flush, Name: host, Describe: c.describe,
		BackupFile: c.config.Disk.File(backup.FileName), KeepsBackups: !c.config.NoBackup, LeaseTTL: c.config.LeaseTTL, Log: c.config.Log,
	})
	return keeper.Hooks{
		Wake: c.wakeKeeper, CanBackUp: c.recovery.CanBackUp, OnEtcdAway: c.journal.NoteEtcdAway, OnMove: c.recovery.Move,
		OnView: func(view record.ClusterView) {
			if c.journal.Observe(view); c.config.BuiltIn.runsMember() {
				c.config.BuiltIn.Directory.NoteRead(view.EtcdID)
			}
		},
		OnTwin: func() {
			c.journal.Disown()
			c.Sequences.DropBlocks()
		},
	}
}

// describe adds to a report what the host's other parts know.
func (c *Core) describe(report *record.Report) {
	report.HasClaim = c.keeper.Report().HasClaim
	report.IssuedMs = c.state.LastIssuedMs()
	if c.config.BuiltIn.runsMember() {
		report.Voter = c.config.BuiltIn.Directory.AsVoter()
	}
}

// runRecovery also brings a round forward when the era or a floor changes, or a backup ends.
// The host must know of that before a newcomer counts with no backup to wait for (tally's rule 11).
func (c *Core) runRecovery(ctx context.Context) {
	if c.recovery == nil {
		return
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.recovery.Run(ctx) })
	for views := c.views.Subscribe(); retry.SleepOrWake(ctx, time.Hour, views); {
		// A watch from a revision that etcd has lost waits in silence.
		watching, cancel := context.WithTimeout(ctx, 2*time.Minute)
		err := c.config.Registry.AwaitNews(watching, c.views.Latest().Revision)
		cancel()
		select {
		case <-views: // it is from before the news
		default:
		}
		if c.keeper.Hurry(); err != nil {
			retry.Sleep(ctx, time.Second)
		}
	}
}

// closed returns the host's own reason not to hand out numbers, or nil.
func (c *Core) closed(view record.ClusterView) health.Refusal {
	switch {
	case c.journal == nil:
		return nil
	case c.state.Memo().ImportPending:
		return c.importing()
	case !tally.MayCount(view.Self):
		return health.AwaitingBackup{}
	case c.journal.Settled().Era != view.Era.ID:
		return health.PuttingBack{}
	}
	return c.config.BuiltIn.awaitedImport()
}

// admit waits for what passes in a moment: the host's first mark as one that counts, or its part in a refill.
func (c *Core) admit(ctx context.Context) error {
	const patience, holdOff = 3 * time.Second, 250 * time.Millisecond
	const recheck = 200 * time.Millisecond // the end of a put-back or an import comes with no view
	c.keeper.StartCounting()
	view, err := c.views.Cluster(ctx)
	if err == nil && view.Closed() {
		// A refused command sends no transaction, so read again to see whether the freeze has ended.
		view, err = c.views.Read(ctx)
	}
	waits := func(view record.ClusterView) bool { return !view.Closed() && health.PassesSoon(c.closed(view)) }
	if err != nil || !waits(view) || c.config.Clock.Read().Mono < time.Duration(c.refusesUntil.Load()) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.views.Await(ctx, recheck, func(view record.ClusterView) bool { return !waits(view) })
	if ctx.Err() != nil {
		c.refusesUntil.Store(int64(c.config.Clock.Read().Mono + holdOff))
	}
	return nil
}

func (c *Core) attempt(before, after []record.Counter) (resolve func()) {
	if c.journal == nil {
		return nil
	}
	return c.journal.Attempt(before, after)
}

// keep journals a write. A crowded journal brings a round forward, to learn of the backups' confirmations.
func (c *Core) keep(ctx context.Context, updated counters.Updated) error {
	if c.journal == nil {
		return nil
	}
	crowded, err := c.recovery.Keep(ctx, updated)
	if now := c.config.Clock.Read().Mono; crowded && now-time.Duration(c.hurriedAt.Load()) > time.Second/2 {
		c.hurriedAt.Store(int64(now))
		c.keeper.Hurry()
	}
	return err
}

func (c *Core) now() time.Time { return time.Unix(0, c.config.Clock.Read().WallNs) }

// surveyPatience outlasts a first comparison of clocks that has to wait for a dead peer.
const surveyPatience = 3 * time.Second

// moment is the time by which counters expire.
func (c *Core) moment() counter.Moment {
	earliestMs, latestMs, known := c.Clock.Bounds()
	if !known {
		ctx, cancel := context.WithTimeout(c.lifetime, surveyPatience)
		defer cancel()
		_ = c.Clock.Await(ctx) // known says how it ended
		earliestMs, latestMs, known = c.Clock.Bounds()
	}
	if !known {
		return counter.Moment{EarliestMs: c.now().UnixMilli(), Refusal: health.Refuse(health.ClockNotCompared{})}
	}
	// The verdict comes second, so that it has seen any step that the reading has.
	if refusal := c.Issuer.Verdict(); refusal != nil && (refusal.Code == api.ClockBehind || refusal.Code == api.ClockAhead) {
		return counter.Moment{EarliestMs: earliestMs, Refusal: refusal}
	}
	return counter.Moment{EarliestMs: earliestMs, LatestMs: latestMs}
}
