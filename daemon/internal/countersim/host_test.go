package countersim

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// host is a machine, which outlives its processes.
type host struct {
	*world
	name     string
	noBackup bool
	// pinned keeps it to the one slot that all such hosts have.
	pinned bool
	// extraReserve is added to its own.
	extraReserve time.Duration
	// mayFound lets it create a cluster in an empty etcd.
	mayFound    bool
	clockOffset atomic.Int64

	diskMu sync.Mutex
	disk   statedirtest.Disk
	// flushesHang is set while no durable write of the backup or the journal returns.
	flushesHang atomic.Bool

	// uses is the etcd that its URL leads to.
	uses                                   *site
	running                                *process
	cutOffUntil, badLinkUntil, pausedUntil time.Duration
	// wroteAt is when etcd applied the last write that it acknowledged to the host, and forgotAt when the host lost its memory.
	wroteAt  time.Duration
	forgotAt []time.Duration
}

// process is one life of a daemon.
type process struct {
	*host
	name  string
	core  *core.Core
	store *registry.Registry
	// ctx is its clients'. It ends before the daemon is told to stop.
	ctx          context.Context
	hangUp, exit context.CancelFunc
	exited       chan struct{}
	dead         atomic.Bool

	// script, if set, decides the fate of each call.
	script            func(*pb.TxnRequest) fate
	connected, breaks uint64
	mayNotWatch       bool
	// forgotten is set from when etcd drops its registration out of turn until it registers again.
	forgotten bool
	// changing is set while a client runs a command that may take a counter back.
	changing atomic.Bool
}

// Read implements clockguard.Clock.
func (h *host) Read() clockguard.Reading {
	return clockguard.Reading{WallNs: time.Now().UnixNano() + h.clockOffset.Load(), Mono: h.now()}
}

// newHost returns one that has not been launched.
func (w *world) newHost() (h *host) {
	w.locked(func() {
		h = &host{world: w, name: fmt.Sprint("host", len(w.hosts)), uses: w.site}
		w.hosts = append(w.hosts, h)
	})
	return h
}

func (w *world) addHost() *process { return w.newHost().launch() }

func (w *world) addHostWithNoBackup() *process {
	h := w.newHost()
	h.noBackup = true
	return h.launch()
}

func (h *host) launch() *process {
	p := &process{host: h, exited: make(chan struct{})}
	h.locked(func() {
		p.name = fmt.Sprint(h.name, ".", len(h.processes))
		h.processes = append(h.processes, p)
		h.logf("%s starts", p.name)
	})
	p.store = registry.On(link{process: p}, etcdconn.Backend{Name: "the simulated etcd"}, prefix)
	// Datacenter 0 is left to pinned hosts and to holds, as the others draw their slots by chance.
	settings := keeper.Settings{Layout: api.DefaultLayout(), Slots: 1, ClusterID: clusterID, Reserve: reserve + h.extraReserve, LeaseTTL: leaseTTL, Datacenters: record.Ranges{{Low: 1, High: 31}}}
	if h.pinned {
		settings.Datacenters, settings.Workers = record.Ranges{{}}, record.Ranges{{}}
	}
	if h.mayFound {
		settings.ClusterID = ""
	}
	var err error
	p.core, err = core.New(core.Config{
		Settings: settings, Registry: p.store, Disk: disk{&h.disk, p}, Clock: h, HostName: h.name, NoBackup: h.noBackup,
		Log: hclog.New(&hclog.LoggerOptions{Output: p, DisableTime: true, Level: hclog.Warn}),
	})
	h.check(err)
	var life context.Context
	life, p.exit = context.WithCancel(context.Background())
	p.ctx, p.hangUp = context.WithCancel(life)
	h.locked(func() { h.running = p })
	h.workers.Go(func() {
		defer close(p.exited)
		if err := p.core.Run(life); err != nil { // a new host that meets a wiped etcd exits, as --cluster-id tells it to
			p.note("%s exits: %v", p.name, err)
			p.end()
		}
	})
	return p
}

func (h *host) process() (p *process) {
	h.locked(func() { p = h.running })
	return p
}

// end makes the process reach neither etcd, nor its disk, nor a client.
func (p *process) end() {
	p.hangUp()
	p.withDisk(func() { p.dead.Store(true) })
	p.locked(func() {
		if p.running == p {
			p.running, p.pausedUntil = nil, 0
		}
	})
	p.exit()
}

func (h *host) crash() {
	if p := h.process(); p != nil {
		h.note("%s crashes", p.name)
		p.end()
	}
}

// stop returns once the daemon has stopped cleanly.
func (h *host) stop() {
	if p := h.process(); p != nil {
		h.note("%s stops", p.name)
		p.exit()
		<-p.exited
		p.end()
	}
}

func (h *host) reboot() { h.withDisk(h.disk.Reboot) }

func (h *host) losePower() {
	h.crash()
	h.forget("loses power")
	h.reboot()
}

func (h *host) forget(how string) {
	h.locked(func() {
		h.logf("%s %s", h.name, how)
		h.forgotAt, h.wroteAt = append(h.forgotAt, h.now()), 0
	})
}

func (h *host) cutOff(d time.Duration) {
	h.locked(func() {
		h.logf("%s is cut off for %s", h.name, d)
		h.cutOffUntil = h.now() + d
	})
}

// pause holds the daemon's calls and their answers, whatever its deadlines say. Unlike in a real pause, its timers run.
func (h *host) pause(d time.Duration) {
	h.locked(func() {
		h.logf("%s is paused for %s", h.name, d)
		h.pausedUntil = h.now() + d
	})
}

// Write sends the process's log to the trace.
func (p *process) Write(line []byte) (int, error) {
	if !p.dead.Load() {
		p.note("%s: %.200s", p.name, bytes.TrimSpace(line))
	}
	return len(line), nil
}
