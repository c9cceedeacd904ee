package clockguard

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// countingDisk is a new directory that counts what reaches it.
type countingDisk struct {
	Disk
	mu              sync.Mutex
	writes, flushes int
	flushErr        error
	created         bool
	writeTakes      time.Duration
}

func (*countingDisk) Boot() string { return "boot" }
func (*countingDisk) NowNs() int64 { return 0 }

func (d *countingDisk) ReadState() ([]byte, FileID, error) {
	if !d.created {
		return nil, FileID{}, fs.ErrNotExist
	}
	return nil, FileID{}, nil
}

func (d *countingDisk) CreateState([]byte) error {
	d.created = true
	return nil
}

func (d *countingDisk) WriteState([]byte) error {
	var takes time.Duration
	d.with(func() { d.writes, takes = d.writes+1, d.writeTakes })
	time.Sleep(takes)
	return nil
}

func (d *countingDisk) FlushState() (err error) {
	d.with(func() { d.flushes, err = d.flushes+1, d.flushErr })
	return err
}

func (d *countingDisk) with(act func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	act()
}

func withFlusher(t *testing.T, test func(*testing.T, *countingDisk, *State)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		disk := &countingDisk{}
		state, err := Open(WithDeadline(disk, time.Second))
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go state.KeepFlushed(ctx)
		test(t, disk, state)
	})
}

func TestWritesAreFlushedWithinASecondAndIdlenessIsFree(t *testing.T) {
	withFlusher(t, func(t *testing.T, disk *countingDisk, state *State) {
		for n := range int64(100) {
			must(t, state.RecordIssued(n))
			time.Sleep(time.Millisecond)
		}
		for _, pause := range []time.Duration{time.Second, time.Hour} {
			time.Sleep(pause)
			disk.with(func() {
				if disk.writes != 100 || disk.flushes != 2 {
					t.Errorf("after %s: %d writes and %d flushes", pause, disk.writes, disk.flushes)
				}
			})
		}
	})
}

func TestAFailedFlushRefusesUntilOneSucceeds(t *testing.T) {
	withFlusher(t, func(t *testing.T, disk *countingDisk, state *State) {
		disk.with(func() { disk.flushErr = syscall.EIO })
		must(t, state.RecordIssued(1))
		time.Sleep(time.Minute)
		if err := state.RecordIssued(2); !errors.Is(err, syscall.EIO) || state.LastIssuedMs() != 1 {
			t.Errorf("got %v, last issued %d", err, state.LastIssuedMs())
		}
		disk.with(func() { disk.flushErr = nil })
		time.Sleep(time.Second)
		must(t, state.RecordIssued(2))
	})
}

func TestAStalledWriteFailsOnceSlowlyAndThenAtOnce(t *testing.T) {
	withFlusher(t, func(t *testing.T, disk *countingDisk, state *State) {
		disk.with(func() { disk.writeTakes = time.Minute })
		start := time.Now() // the bubble's clock
		for n := range int64(3) {
			if err := state.RecordIssued(1 + n); !errors.Is(err, ErrStalled) || time.Since(start) != time.Second {
				t.Errorf("got %v after %s", err, time.Since(start))
			}
		}
		disk.with(func() { disk.writeTakes = 0 })
		time.Sleep(time.Minute)
		if _, failure := state.Health(); failure != nil {
			t.Errorf("still failing: %v", failure)
		}
	})
}
