package countersim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
)

const (
	prefix    = registry.DefaultPrefix + "/"
	clusterID = "simulated"
	leaseTTL  = 10 * time.Second
	reserve   = time.Minute
	never     = time.Duration(1 << 62)
)

// world is an etcd, its hosts, and all that their clients were told.
type world struct {
	t       *testing.T
	start   time.Time
	workers sync.WaitGroup

	// mu guards the rest, and the hosts, processes and sites. Nobody sleeps or calls a daemon while holding it.
	mu    sync.Mutex
	hosts []*host
	rand  *rand.Rand
	// site is the etcd that new hosts are given.
	*site
	// A proxy hides the log index, and keeps its clients connected when etcd restarts.
	hidesLog, hidesRestarts bool
	latency                 time.Duration
	trace                   []string
	troubledOne             int // in so many calls on a bad link meets a mishap
	// onWrite, if set, is told of each transaction that has changed etcd, before its answer leaves.
	onWrite func(*process)
	ledger
	truth
}

// simulate runs a scenario on a fleet that is open for work, and then checks every promise.
func simulate(t *testing.T, seed uint64, hosts int, scenario func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))) // past the layout's epoch
		w := &world{t: t, start: time.Now(), rand: rand.New(rand.NewPCG(seed, 0)), latency: 2 * time.Millisecond, troubledOne: 8}
		w.site, w.history, w.unbacked = w.newSite(1), map[string][]*version{}, map[string]int64{}
		w.violated = map[string]bool{}
		defer w.end()
		w.check(registry.On(w.etcd, etcdconn.Backend{}, prefix).CreateCluster(t.Context(), clusterID, api.DefaultLayout(), time.Second))
		w.othersWrite(1000)
		time.Sleep(2 * time.Second)
		for range hosts {
			w.addHost()
		}
		time.Sleep(2 * time.Second)
		scenario(w)
	})
}

func (w *world) end() {
	w.locked(w.checkPromises)
	for _, h := range w.hosts {
		h.crash()
	}
	w.workers.Wait()
	time.Sleep(time.Minute) // for the calls that are still on their way
	if w.t.Failed() {
		w.t.Log("\n" + strings.Join(w.trace, "\n"))
	}
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) locked(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// logf needs the lock.
func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%12s ", w.now().Round(time.Microsecond))+fmt.Sprintf(format, args...))
}

func (w *world) note(format string, args ...any) { w.locked(func() { w.logf(format, args...) }) }

// until reports whether something comes to hold within a time. It holds the lock while it asks.
func (w *world) until(limit time.Duration, holds func() bool) (held bool) {
	for end := w.now() + limit; ; time.Sleep(50 * time.Millisecond) {
		if w.locked(func() { held = holds() }); held || w.now() >= end {
			return held
		}
	}
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func pick[Choice any](r *rand.Rand, choices ...Choice) Choice { return choices[r.IntN(len(choices))] }

// sleep returns false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
