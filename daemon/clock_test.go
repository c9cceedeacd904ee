package daemon_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/daemontest"
)

// pinnedClock lets a test hold the wall clock at one reading, however slowly the machine runs.
type pinnedClock struct {
	clockguard.Clock
	wallNs atomic.Int64
}

func (c *pinnedClock) Read() clockguard.Reading {
	now := c.Clock.Read()
	if pinned := c.wallNs.Load(); pinned != 0 {
		now.WallNs = pinned
	}
	return now
}

func startPinnable(t *testing.T) (host *daemontest.Host, last api.ID, pinBehind func(time.Duration)) {
	t.Helper()
	host = daemontest.New(t)
	clock := &pinnedClock{Clock: host.Clock}
	host.Config.Clock = clock
	last = host.Start().AwaitID()
	parts, err := api.DefaultLayout().Decode(last)
	must(t, err)
	return host, last, func(gap time.Duration) {
		if clock.wallNs.Store(0); gap > 0 {
			clock.wallNs.Store(parts.Time().Add(-gap).UnixNano())
		}
	}
}

func TestATinyStepBackIsWaitedOut(t *testing.T) {
	t.Parallel()
	host, last, pinBehind := startPinnable(t)
	pinBehind(10 * time.Millisecond)
	waiting := host.Dial()
	waiting.Send("NEXTID\n")
	converse(t, host.Dial(), "PING => +PONG")
	time.Sleep(50 * time.Millisecond)
	pinBehind(0)
	checkAscending(t, append([]api.ID{last}, idsIn(t, waiting.Reply())...), 2)
}

func TestSixteenMillisecondsBackIsARefusalThatClientsRetry(t *testing.T) {
	t.Parallel()
	host, last, pinBehind := startPinnable(t)
	pinBehind(16 * time.Millisecond)
	if _, err := host.Next(); !errors.Is(err, api.ClockBehind) || api.AsRefusal(err).RetryAfter() != 16*time.Millisecond {
		t.Fatalf("got %v", err)
	}
	time.AfterFunc(50*time.Millisecond, func() { pinBehind(0) })
	patient := client.New(client.Options{Socket: host.Socket(), Patience: time.Minute})
	defer patient.Close()
	if id, err := patient.Next(t.Context()); err != nil || id <= last {
		t.Errorf("got %d, %v after %d", id, err, last)
	}
}

func TestEightHoursBackUnderLoadRefusesWithTheGapAndLogsOnce(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	var callers, drawing sync.WaitGroup
	var highest [8]api.ID
	for n := range highest {
		drawing.Add(1)
		callers.Go(func() {
			patient := client.New(client.Options{Socket: host.Socket(), Patience: time.Hour})
			defer patient.Close()
			for started := sync.OnceFunc(drawing.Done); ; started() {
				ids, err := patient.NextN(t.Context(), 1+n*2000)
				if err != nil {
					if gap := api.AsRefusal(err).RetryAfter(); !errors.Is(err, api.ClockBehind) || (gap-8*time.Hour).Abs() > time.Minute {
						t.Errorf("got %v", err)
					}
					started()
					return
				}
				highest[n] = ids[len(ids)-1]
			}
		})
	}
	drawing.Wait()
	host.Clock.Skew(-8 * time.Hour)
	callers.Wait()
	conn := host.Dial()
	conn.Send(strings.Repeat("NEXTID\n", 500))
	for range 500 {
		if err := conn.Reply().Err(); !errors.Is(err, api.ClockBehind) {
			t.Fatalf("got %v", err)
		}
	}
	awaitLog(t, host, "CLOCKBEHIND")
	host.Clock.Skew(0)
	if id := host.AwaitID(); id <= max(highest[0], highest[7]) || strings.Count(host.Log.String(), "CLOCKBEHIND") != 1 {
		t.Errorf("resumed with %d after %v, or logged more than once", id, highest)
	}
}

func awaitLog(t *testing.T, host *daemontest.Host, text string) {
	t.Helper()
	daemontest.Eventually(t, "a log entry", func() error {
		if !strings.Contains(host.Log.String(), text) {
			return errors.New(text)
		}
		return nil
	})
}

func TestARestartWithTheClockBackIssuesNothingLower(t *testing.T) {
	t.Parallel()
	host, last, pinBehind := startPinnable(t)
	for _, end := range []func(){host.Kill, host.Stop} {
		end()
		pinBehind(time.Second)
		must(t, host.Launch())
		host.AwaitRefusal(api.ClockBehind)
		pinBehind(0)
		next := host.AwaitID()
		checkAscending(t, []api.ID{last, next}, 2)
		last = next
	}
}

func TestRecoverGetsALoneHostGoingAfterAYearAhead(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	host.Clock.Skew(365 * 24 * time.Hour)
	poisoned, _ := api.DefaultLayout().Decode(host.AwaitID())
	host.Clock.Skew(0)
	if message := host.AwaitRefusal(api.ClockBehind); !strings.Contains(message, "snowflaked recover --state-dir "+host.Config.StateDir) {
		t.Errorf("no way out in: %s", message)
	}
	host.Stop()
	dir, err := statedir.OpenDir(host.Config.StateDir, "")
	must(t, err)
	_, err = statedir.Recover(dir)
	must(t, errors.Join(err, dir.Close()))
	if after, _ := api.DefaultLayout().Decode(host.Start().AwaitID()); after.Slot == poisoned.Slot || after.Time().After(time.Now()) {
		t.Errorf("got %+v after %+v", after, poisoned)
	}
}

func TestALayoutWarnsInItsLastYearAndThenRefuses(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	left := time.Until(api.DefaultLayout().End())
	host.Clock.Skew(left - 24*time.Hour)
	if id := host.AwaitID(); id <= 0 || !strings.Contains(strings.Join(host.Status().Warnings, ""), "runs out") {
		t.Errorf("got %d and %q", id, host.Status().Warnings)
	}
	host.Clock.Skew(left + time.Second)
	host.AwaitRefusal(api.Exhausted)
}

func TestABadDiskRefusesUntilItIsMended(t *testing.T) {
	t.Parallel()
	for name, breakDisk := range map[string]func(*daemontest.Disk){
		"no space left": func(d *daemontest.Disk) { d.FailWrites(syscall.ENOSPC) },
		"read-only":     func(d *daemontest.Disk) { d.FailWrites(syscall.EROFS) },
		"input/output":  func(d *daemontest.Disk) { d.FailWrites(syscall.EIO) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := daemontest.New(t).Start()
			before := host.AwaitID()
			breakDisk(host.Disk)
			if message := host.AwaitRefusal(api.Storage); !strings.Contains(message, name) || host.Status().State != api.Refusing {
				t.Errorf("got %s while %s", message, host.Status().State)
			}
			host.Disk.Mend()
			host.AwaitState(api.Serving)
			checkAscending(t, []api.ID{before, host.AwaitID()}, 2)
		})
	}
}

func TestNoRequestWaitsForAStalledDisk(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	host.Disk.StallWrites()
	daemontest.Eventually(t, "a warning", func() error {
		_, err := host.Next()
		if must(t, err); len(host.Status().Warnings) == 0 {
			return errors.New("none yet")
		}
		return nil
	})
	host.Stop()
}
