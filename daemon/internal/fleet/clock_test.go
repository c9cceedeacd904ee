package fleet_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/clockguard"
	"snowflaked/daemon/daemontest"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const day = 24 * time.Hour

// site is a real etcd whose clock is shown wrong, or hidden.
type site struct {
	*registry.Registry
	etcd    *etcdtest.Cluster
	t       *testing.T
	wrongBy atomic.Int64
	hidden  bool
}

func newSite(t *testing.T, members int) *site {
	t.Helper()
	etcd := etcdtest.Start(t, members, func(config *embed.Config) { config.UnsafeNoFsync = true })
	return &site{Registry: etcd.Registry(), etcd: etcd, t: t}
}

// hostStore is one host's way to a site.
type hostStore struct {
	*registry.Registry
	site *site
}

func (s *hostStore) MemberClocks(ctx context.Context) ([]etcdconn.MemberClock, error) {
	if s.site.hidden {
		return nil, nil
	}
	clocks, err := s.Registry.MemberClocks(ctx)
	if len(clocks) > 0 {
		clocks[0].Date = clocks[0].Date.Add(time.Duration(s.site.wrongBy.Load()))
	}
	return clocks, err
}

type host struct {
	*fleet.Clock
	store *hostStore
	t     *testing.T
	base  clockguard.Clock
	skew  atomic.Int64
	lease atomic.Int64
	stop  func()
}

func (h *host) Read() clockguard.Reading {
	now := h.base.Read()
	now.WallNs += h.skew.Load()
	return now
}

func (h *host) view() record.ClusterView {
	return record.ClusterView{Self: record.Presence{Lease: record.Lease(h.lease.Load())}}
}

// start returns once the host's bounds are known.
func (s *site) start(wrongBy time.Duration) *host {
	s.t.Helper()
	h := &host{t: s.t, base: clockguard.SystemClock()}
	h.skew.Store(int64(wrongBy))
	h.store = &hostStore{Registry: s.etcd.Registry(), site: s}
	h.Clock = fleet.NewClock(h, h.store)
	if _, _, known := h.Bounds(); known {
		s.t.Fatal("the bounds are known before any survey")
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	var running sync.WaitGroup
	running.Go(func() { h.Run(ctx, h.view) })
	h.stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(h.stop)
	if err := h.Await(ctx); err != nil {
		s.t.Fatal(err)
	}
	return h
}

func (h *host) expectSafe() {
	h.t.Helper()
	beforeMs := time.Now().UnixMilli()
	earliestMs, latestMs, known := h.Bounds()
	if !known || earliestMs > time.Now().UnixMilli()+1000 || latestMs < beforeMs-1000 {
		h.t.Fatalf("the bounds are %+d and %+d ms from the true time (known: %t)", earliestMs-beforeMs, latestMs-beforeMs, known)
	}
}

// awaitExact waits until the host's clock is confirmed. Its bounds must be safe all along.
func (h *host) awaitExact() {
	h.t.Helper()
	daemontest.Eventually(h.t, "exact bounds", func() error {
		h.expectSafe()
		beforeMs := h.Read().WallMs()
		if earliestMs, latestMs, _ := h.Bounds(); earliestMs != latestMs || earliestMs < beforeMs || earliestMs > h.Read().WallMs() {
			return fmt.Errorf("they are %+d and %+d ms from its clock", earliestMs-beforeMs, latestMs-beforeMs)
		}
		return nil
	})
}

func (h *host) awaitOffset(want time.Duration, samples int) {
	h.t.Helper()
	daemontest.Eventually(h.t, "the offset", func() error {
		if got, _ := h.Offset(); (time.Duration(got.Ms)*time.Millisecond-want).Abs() > time.Second || got.Witnesses < samples {
			return fmt.Errorf("it is %+v, want %v by %d samples", got, want, samples)
		}
		return nil
	})
}

func TestLoneHostIsCheckedByEtcd(t *testing.T) {
	t.Parallel()
	host := newSite(t, 1).start(day)
	for _, wrongBy := range []time.Duration{day, -day, 3 * time.Second} {
		host.skew.Store(int64(wrongBy))
		host.expectSafe()
		host.awaitOffset(wrongBy, 1)
		host.expectSafe()
	}
	host.skew.Store(0)
	host.awaitExact()
}

func TestPeersOutvoteAWrongEtcd(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 1)
	etcd.wrongBy.Store(int64(day))
	first := etcd.start(0)
	first.expectSafe()
	etcd.start(0).awaitExact()
	first.awaitExact()
}

func TestPeersOutvoteAHostThatSharesEtcdsWrongClock(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 1)
	etcd.wrongBy.Store(int64(day))
	sharer := etcd.start(day)
	peers := []*host{etcd.start(0), etcd.start(0), etcd.start(0)}
	sharer.awaitOffset(day, 4)
	sharer.expectSafe()
	peers[0].awaitOffset(0, 4)
	peers[0].awaitExact()
}

func TestPeersCheckEachOtherWhenEtcdsClockIsHidden(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 1)
	etcd.hidden = true
	good := etcd.start(0)
	good.awaitExact()
	slow := etcd.start(-day)
	slow.awaitOffset(-day, 1)
	good.awaitOffset(day, 1)
	slow.expectSafe()
	good.expectSafe()

	etcd.start(0).awaitExact()
	good.awaitExact()
	slow.awaitOffset(-day, 2)
	slow.expectSafe()
}

func TestHostsWithNoKeyAreAnsweredAndDeadRespondersAreCleared(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 1)
	etcd.hidden = true
	for number := range registry.ClockResponders {
		dead := record.ClockReply{Process: fmt.Sprint("dead", number), Clock: time.Now().Add(day), After: 1 << 40}
		if _, err := etcd.AnswerTime(t.Context(), registry.ResponderKey{Number: number}, dead); err != nil {
			t.Fatal(err)
		}
	}
	for range registry.ClockResponders + 1 {
		etcd.start(0).expectSafe()
	}
	fast := etcd.start(day)
	fast.awaitOffset(day, registry.ClockResponders-1)
	fast.expectSafe()
}

func TestMembersOutvoteOneOfThemAndAHost(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 3)
	etcd.wrongBy.Store(int64(-day))
	etcd.start(0).awaitExact()
	etcd.start(0).awaitExact()
	fast := etcd.start(0)
	fast.skew.Store(int64(time.Minute))
	fast.expectSafe()
	fast.awaitOffset(time.Minute, 3)
}

func TestMarksOfOlderDaemonsAreTheLastResort(t *testing.T) {
	t.Parallel()
	etcd, ctx := newSite(t, 1), t.Context()
	etcd.hidden = true
	lease, err := etcd.Grant(ctx, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	_, err = etcd.Write(ctx, registry.Txn{Then: []kv.Op{
		kv.Put(etcd.Key("marks/00/00"), record.Encode(record.Mark{Until: time.Now().Add(time.Hour), Token: "old", Clock: time.Now()}), 0),
		kv.Put(etcd.Key("slots/00/00"), record.Encode(record.Holder{Process: "old"}), lease),
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, wrongBy := range []time.Duration{day, -day} {
		host := etcd.start(wrongBy)
		host.expectSafe()
		host.stop()
	}
	etcd.start(0).awaitExact()
}

func TestStandaloneClockIsAlwaysBelieved(t *testing.T) {
	t.Parallel()
	h := &host{base: clockguard.SystemClock()}
	clock := fleet.StandaloneClock(h)
	h.skew.Store(int64(day))
	beforeMs := h.Read().WallMs()
	earliestMs, latestMs, known := clock.Bounds()
	if err := clock.Await(t.Context()); err != nil || !known || earliestMs != latestMs || earliestMs < beforeMs {
		t.Errorf("the bounds are %d and %d at %d (known: %t, %v)", earliestMs, latestMs, beforeMs, known, err)
	}
}

func TestNewLeaseLeadsToAComparison(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 1)
	host := etcd.start(0)
	host.awaitExact()
	etcd.wrongBy.Store(int64(day)) // as if the host had been paused for a day, with its clocks stopped
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		host.lease.Add(1)
		if offset, _ := host.Offset(); offset.Ms != 0 {
			return
		} else if time.Now().After(deadline) { // a routine check comes after 45 s at the soonest
			t.Fatal("the host has not noticed")
		}
	}
}

func TestResponderAnswersUnderEachIdentityAndAfterARestore(t *testing.T) {
	t.Parallel()
	etcd := newSite(t, 1)
	empty := etcd.etcd.Save()
	responder := etcd.start(0)
	expectAnswer := func(when string) {
		t.Helper()
		asker := etcd.etcd.Registry()
		var question int64
		daemontest.Eventually(t, "a question", func() (err error) {
			question, err = asker.AskTime(t.Context())
			return err
		})
		daemontest.Eventually(t, "an answer "+when, func() error {
			replies, err := asker.ReadClockReplies(t.Context())
			if key := replies.Keys[0]; err != nil || !key.Answers(question) || key.Process != responder.store.Identity() {
				return fmt.Errorf("got %+v, %w", replies, err)
			}
			return nil
		})
	}
	expectAnswer("at first")
	responder.store.NewIdentity()
	expectAnswer("under a new identity")
	etcd.etcd.Restore(empty, 1000)
	responder.store.EnterEra("next") // as the keeper does after a loss
	expectAnswer("after a restore")
}
