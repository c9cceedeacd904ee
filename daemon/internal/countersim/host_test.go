package countersim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/daemon/internal/operator"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// host is a machine, which outlives its processes.
type host struct {
	*world
	name        string
	disk        statedirtest.Disk
	clockOffset atomic.Int64

	running                   *process
	cutOffUntil, badLinkUntil time.Duration
}

// process is one life of a daemon.
type process struct {
	*host
	name      string
	ctx       context.Context
	cancel    context.CancelFunc
	parts     sync.WaitGroup
	store     *registry.Registry
	keeper    *keeper.Keeper
	clock     *fleet.Clock
	counters  *counter.Engine
	sequences *sequence.Set
	operator  *operator.Operator

	// script, if set, decides the fate of each call.
	script     func(*pb.TxnRequest) fate
	connection uint64
	dead       bool
	diedAt     time.Duration
	// troubledAt is when the network failed it, and reportedAt when it told a freeze that it had put back.
	troubledAt, reportedAt []time.Duration
	// forgotten is set from when etcd drops its registration out of turn until it registers again.
	forgotten bool
}

// Read implements clockguard.Clock.
func (h *host) Read() clockguard.Reading {
	return clockguard.Reading{WallNs: time.Now().UnixNano() + h.clockOffset.Load(), Mono: h.now()}
}

func (w *world) addHost() *host {
	h := &host{world: w, name: fmt.Sprint("host", len(w.hosts))}
	w.locked(func() { w.hosts = append(w.hosts, h) })
	h.launch()
	return h
}

func (h *host) process() (p *process) {
	h.locked(func() { p = h.running })
	return p
}

func (h *host) cutOff(d time.Duration) {
	h.locked(func() {
		h.logf("%s is cut off for %s", h.name, d)
		h.cutOffUntil = h.now() + d
	})
}

// crash returns once the process has ended. From the start of the call it reaches neither etcd nor a client.
func (h *host) crash() {
	p := h.process()
	if p == nil {
		return
	}
	h.locked(func() {
		h.logf("%s crashes", p.name)
		h.running, p.dead, p.diedAt = nil, true, h.now()
	})
	p.cancel()
	p.parts.Wait()
}

// launch wires the parts as package core does.
func (h *host) launch() {
	p := &process{host: h}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.store = registry.On(link{process: p}, etcdconn.Backend{Name: "the simulated etcd"}, prefix)
	state, err := statedir.Load(&h.disk, h)
	h.check(err)
	var random *rand.Rand
	h.locked(func() {
		p.name, random = fmt.Sprint(h.name, ".", len(h.processes)), rand.New(rand.NewPCG(h.rand.Uint64(), 0))
		h.processes = append(h.processes, p)
		h.logf("%s starts", p.name)
	})
	watch, log := clockguard.NewWatch(h), hclog.New(&hclog.LoggerOptions{Output: p, DisableTime: true, Level: hclog.Warn})
	p.keeper, err = keeper.New(keeper.Config{
		Settings: keeper.Settings{Layout: api.DefaultLayout(), Slots: 1, ClusterID: clusterID, Reserve: reserve, LeaseTTL: leaseTTL},
		Store:    p.store, State: state, Flush: state.Flush, Watch: watch, Rand: random, Log: log, Self: record.Holder{Host: p.name},
		Issuer: issuer.New(issuer.Config{Watch: watch, State: state, Rand: rand.New(rand.NewPCG(0, 0)), Stepped: func() {}}),
	})
	h.check(err)
	self := p.keeper.Self
	p.clock = fleet.NewClock(h, p.store)
	p.counters = counter.New(counter.Config{Registry: p.store, Quota: roomy{}, Ready: p.ready, Closed: func() *api.Refusal { return nil }, Now: p.moment})
	p.sequences = sequence.NewSet(sequence.Config{
		Registry: p.store, Submit: p.fetchBlocks, Ready: p.ready, Host: self.Host, Process: self.Process,
		Reserve: func() time.Duration { return reserve }, Predecessor: state.Memo().Process,
		Registering: func() { state.Update(func(memo *statedir.Memo) { memo.Process = self.Process }) },
	})
	config := operator.Config{Registry: p.store, Counters: p.counters, Sequences: p.sequences, Ready: p.ready, Now: time.Now}
	p.operator = operator.New(config)
	reporter := &operator.Reporter{Config: config, Host: self.Host, Process: self.Process, Log: log}
	for _, run := range []func(context.Context){state.KeepFlushed, p.keepSlot, p.counters.Run, p.sequences.Run, reporter.Run, p.compareClocks} {
		p.parts.Go(func() { run(p.ctx) })
	}
	h.locked(func() { h.running = p })
}

func (p *process) keepSlot(ctx context.Context) {
	for wait := time.Duration(0); sleep(ctx, wait); {
		var err error
		if wait, err = p.keeper.Step(ctx); err != nil {
			// A new host that meets a wiped etcd exits, as --cluster-id tells it to.
			_, _ = fmt.Fprint(p, "exits: ", err)
			return
		}
	}
}

func (p *process) compareClocks(ctx context.Context) {
	for p.ready(ctx) != nil {
		if !sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
	p.clock.Run(ctx)
}

func (p *process) ready(context.Context) error {
	if !p.keeper.Report().Joined {
		return errors.New("not joined")
	}
	return nil
}

// moment leaves out the issuer's verdict on the clock, so the fleet clock alone has to keep expiries late.
func (p *process) moment() counter.Moment {
	earliestMs, latestMs, known := p.clock.Bounds()
	if !known {
		return counter.Moment{EarliestMs: earliestMs, Refusal: api.Refuse(api.Unavailable, "the clock has not been compared")}
	}
	return counter.Moment{EarliestMs: earliestMs, LatestMs: latestMs}
}

// Write sends the process's log to the trace.
func (p *process) Write(line []byte) (int, error) {
	p.locked(func() { p.logf("%s: %.200s", p.name, bytes.TrimSpace(line)) })
	return len(line), nil
}

// roomy is an etcd that never fills.
type roomy struct{}

func (roomy) Check(context.Context) (*api.Refusal, bool) { return nil, false }
func (roomy) Spend(int, int)                             {}
func (roomy) Wait()                                      {}
