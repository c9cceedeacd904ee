package clustertest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

func TestARestartedContainerResumesWithEtcdDownAndIssuesNothingEarlier(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.host("").Start()
	awaitExtension(t, host) // leaves room below the last ID, so that the claim's floor is no help
	etcd.Stop()
	issued.draw(host)
	host.Disk.StallWrites() // so that the disk does not learn of the last ID
	time.Sleep(50 * time.Millisecond)
	last := issued.draw(host)
	host.Kill()
	host.Disk.Mend()
	host.LoseMemory()
	setClock(host, last.Time().Add(-10*time.Second))
	awaitRefusal(t, launch(t, host), api.ClockBehind, "behind the last issued ID")
	lastIssued := *host.Status().LastIssued
	setClock(host, lastIssued)
	if first := issued.draw(host); first.Slot != last.Slot || lastIssued.Before(last.Time()) {
		t.Errorf("%+v follows %+v, whose time it took to be %s", first, last, lastIssued)
	}
}

func TestASnapshotRolledBackPastAReleaseIsNotResumed(t *testing.T) {
	t.Parallel()
	for name, keepsMemory := range map[string]bool{"shown by the live record": true, "shown by etcd": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := settledSite(t, 1)
			host, link := etcd.linkedHost("7")
			host.Start().Kill()
			state, snapshot := filepath.Join(host.Config.StateDir, "state"), filepath.Join(daemontest.ShortTempDir(t), "snapshot")
			check(t, os.Link(state, snapshot))
			host.Start().Stop()
			etcd.host("7").Start()
			check(t, os.Rename(snapshot, state))
			want := "is taken"
			if keepsMemory {
				want = "unreachable"
				link.Cut()
			} else {
				host.LoseMemory()
			}
			launch(t, host)
			daemontest.Eventually(t, "the cause", func() error {
				id, err := host.Next()
				if err == nil {
					t.Fatalf("it issued %d in a slot that it gave away", id)
				}
				return mentions(err.Error(), want)
			})
			link.Heal()
		})
	}
}

func TestAHostHasItsWholeReserveFromItsFirstID(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t, settledSite(t, 1).URLs()...)
	for _, end := range []func(){host.Stop, host.Kill, host.Stop} {
		if left := time.Until(*host.Start().Status().ReservedUntil); left < 7*time.Minute {
			t.Errorf("%s is reserved", left)
		}
		end()
	}
}

func TestAHostKilledBeforeItsBidIsAnsweredGetsItsSlot(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	root, clock := t.TempDir(), newPacedClock()
	connection := etcd.Registry()
	first := newBareHost(t, root, 1, bareStore{unanswered{connection}, connection}, clock, ranges(t, "0"), ranges(t, "7"))
	daemontest.Eventually(t, "the bid", func() error {
		wait, err := first.Step(t.Context())
		check(t, err)
		clock.advance(wait)
		return mentions(first.Report().Trouble.String(), errKilled.Error())
	})
	check(t, first.dir.Close())
	bid := etcd.snapshot().Slots[0].Mark
	second := newBareHost(t, root, 1, direct(etcd.Registry()), clock, ranges(t, "0"), ranges(t, "7"))
	defer second.dir.Close()
	check(t, second.stepUntilSeated(t.Context()))
	if span, _ := second.span(); span.Token != bid.Token {
		t.Errorf("it waited out %+v, and took %+v", bid, span)
	}
}

var errKilled = errors.New("killed")

// unanswered is an etcd whose answers to writes never arrive.
type unanswered struct{ *registry.Registry }

func (s unanswered) WriteSlot(ctx context.Context, write record.SlotWrite) (bool, error) {
	applied, err := s.Registry.WriteSlot(ctx, write)
	if applied {
		return false, errKilled
	}
	return false, err
}

func TestAStandaloneHostIssuesBeforeItsEtcdHasLoadedEvenDaysAfterAReboot(t *testing.T) {
	t.Parallel()
	issued, host := newLedger(t), daemontest.New(t).Start()
	before := issued.draw(host)
	host.Stop()
	host.Reboot()
	host.Clock.Skew(48 * time.Hour)
	// etcd waits for the lock on its database for as long as another has it.
	database, err := os.Open(filepath.Join(host.Config.StateDir, "etcd/member/snap/db"))
	check(t, err)
	defer database.Close()
	check(t, syscall.Flock(int(database.Fd()), syscall.LOCK_EX))
	if after := issued.draw(launch(t, host)); after.Slot != before.Slot || host.Status().State != api.Degraded {
		t.Errorf("%+v follows %+v, while %s", after, before, host.Status().Verdict())
	}
	check(t, database.Close())
	host.AwaitState(api.Serving)
	expect(t, host.Dial(), ":1", "INCR", "orders")
}
