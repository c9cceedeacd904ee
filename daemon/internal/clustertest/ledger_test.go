package clustertest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

// ledger fails the test if an ID comes twice, or a host's IDs do not increase.
type ledger struct {
	t testing.TB

	mu   sync.Mutex
	seen map[api.ID]bool
	last map[*daemontest.Host]api.ID
}

func newLedger(t testing.TB) *ledger {
	return &ledger{t: t, seen: map[api.ID]bool{}, last: map[*daemontest.Host]api.ID{}}
}

func (l *ledger) note(host *daemontest.Host, id api.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[id] {
		l.t.Errorf("%d was issued twice", id)
	} else if id <= l.last[host] {
		l.t.Errorf("%d was issued after %d", id, l.last[host])
	}
	l.seen[id], l.last[host] = true, id
}

// draw waits for the host's next ID.
func (l *ledger) draw(host *daemontest.Host) api.Parts {
	l.t.Helper()
	id := host.AwaitID()
	l.note(host, id)
	return decode(l.t, id)
}

// repeat calls work again and again until stop is called or the test ends.
func repeat(t testing.TB, pause time.Duration, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			work()
		}
	})
	stop = func() {
		cancel()
		worker.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// demandIDs keeps asking the hosts for IDs, and fails the test at the first request that fails.
// The function that it returns waits for one more ID from each, and then ends the demand.
func demandIDs(t testing.TB, hosts ...*daemontest.Host) (finish func()) {
	issued := newLedger(t)
	var finishers []func()
	for _, host := range hosts {
		var answers atomic.Int64
		client, failed := host.Client(), false
		stop := repeat(t, 20*time.Millisecond, func() {
			if id, err := client.Next(context.Background()); err == nil {
				issued.note(host, id)
			} else if !failed {
				failed = true
				t.Errorf("a request failed within the reservation: %v", err)
			}
			answers.Add(1)
		})
		finishers = append(finishers, func() {
			awaitCount(t, "another answer", &answers, answers.Load()+1)
			stop()
		})
	}
	return func() {
		for _, finishOne := range finishers {
			finishOne()
		}
	}
}

func awaitCount(t testing.TB, what string, count *atomic.Int64, least int64) {
	t.Helper()
	daemontest.Eventually(t, what, func() error {
		if count.Load() < least {
			return errors.New("too few so far")
		}
		return nil
	})
}
