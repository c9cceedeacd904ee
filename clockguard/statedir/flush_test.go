package statedir_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
)

// slowDisk can be changed while the flusher runs.
type slowDisk struct {
	statedirtest.Disk
	mu    sync.Mutex
	takes time.Duration
}

func (d *slowDisk) with(use func()) {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	use()
}

func (d *slowDisk) Replace(content func(statedir.FileID) []byte) error {
	d.mu.Lock()
	takes := d.takes
	d.mu.Unlock()
	time.Sleep(takes)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Disk.Replace(content)
}

func (d *slowDisk) Overwrite(content func(statedir.FileID) []byte) error { return d.Replace(content) }

func running(t *testing.T) (disk *slowDisk, state *statedir.State, issue func() error) {
	t.Helper()
	disk, clock := &slowDisk{}, clockguard.SystemClock()
	state, err := statedir.Load(disk, clock)
	if err != nil {
		t.Fatal(err)
	}
	state.FollowClock(clock.Read(), true)
	if err := state.Begin(statedir.Memo{}); err != nil {
		t.Fatal(err)
	}
	go state.KeepFlushed(t.Context())
	return disk, state, func() error { return state.RecordIssued(clock.Read().WallMs(), clock.Read()) }
}

func TestTicksAreFlushedTwiceASecondAndIdlenessIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, _, issue := running(t)
		for range 1900 {
			if err := issue(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Hour)
		disk.with(func() {
			if disk.Writes != 1+4 {
				t.Errorf("%d writes", disk.Writes)
			}
		})
	})
}

func TestASlowDiskDelaysNoTickAndIsReportedOnceItStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, state, issue := running(t)
		for _, takes := range []time.Duration{800 * time.Millisecond, time.Minute} {
			disk.with(func() { disk.takes = takes })
			start := time.Now()
			for range 5000 {
				if err := issue(); err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Millisecond)
			}
			if stalled, failure := state.Health(); time.Since(start) != 5*time.Second || stalled != (takes == time.Minute) || failure != nil {
				t.Errorf("writes of %s: took %s, stalled %t, %v", takes, time.Since(start), stalled, failure)
			}
		}
		time.Sleep(3 * time.Minute)
		if stalled, _ := state.Health(); stalled {
			t.Error("still stalled")
		}
	})
}

func TestAFailedFlushRefusesUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, _, issue := running(t)
		broken := errors.New("input/output error")
		for _, failure := range []error{broken, nil} {
			disk.with(func() { disk.Failure = failure })
			_ = issue() // it goes by the last flush
			time.Sleep(time.Second + time.Millisecond)
			if err := issue(); !errors.Is(err, failure) {
				t.Errorf("got %v, want %v", err, failure)
			}
		}
	})
}
