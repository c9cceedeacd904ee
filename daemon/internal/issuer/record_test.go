package issuer_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

var errDiskFull = errors.New("no space left on device")

func TestNoIDWritesToTheDisk(t *testing.T) {
	r := newRig(t, "twitter")
	writes := r.disk.Writes
	for range 200 {
		r.next()
		r.pass(time.Second)
	}
	if more := r.disk.Writes - writes; more != 0 {
		t.Errorf("%d writes", more)
	}
}

func TestCrashCostsAWaitAndNoRefusal(t *testing.T) {
	for name, keepsMemory := range map[string]bool{"with the live record": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "twitter")
			r.pass(time.Minute)
			before := r.next()
			if !keepsMemory {
				r.disk.Memory = nil
			}
			r.restart()
			waiting := r.place(1)
			r.wantWaiting(waiting)
			r.pass(maxClockWait)
			r.wantIncreasing(before, r.ids(waiting)[0])
		})
	}
}

func TestStepForwardIsFollowedOnceTheStateFileHasIt(t *testing.T) {
	r := newRig(t, "twitter")
	r.stepClock(time.Minute)
	waiting := r.place(1)
	r.wantWaiting(waiting)
	if err := r.state.Flush(); err != nil {
		t.Fatal(err)
	}
	r.pass(time.Millisecond)
	r.ids(waiting)

	r.stepClock(-time.Second)
	r.disk.Memory = nil
	r.restart()
	r.wantRefusal(r.place(1), api.ClockBehind)
}

func TestStepForwardOnAStalledDiskIsARefusalAndNotSilence(t *testing.T) {
	r := newRig(t, "twitter")
	r.stepClock(time.Minute)
	waiting := r.place(1)
	r.pass(3 * time.Second)
	r.wantRefusal(waiting, api.Storage)
}

func TestFailedFlushRefusesUntilTheDiskRecovers(t *testing.T) {
	r := newRig(t, "twitter")
	before := r.next()
	r.pass(time.Millisecond)
	r.disk.Failure = errDiskFull
	if r.state.Flush() == nil {
		t.Fatal("the flush did not fail")
	}
	for range 2 { // the first failure must not leave the tick open
		r.wantRefusal(r.place(1), api.Storage)
	}
	if refusal := r.Report().Refusal; refusal == nil || !strings.Contains(refusal.String(), errDiskFull.Error()) {
		t.Errorf("the report does not give the cause: %v", refusal)
	}
	r.disk.Failure = nil
	if err := r.state.Flush(); err != nil {
		t.Fatal(err)
	}
	r.wantIncreasing(before, r.next())
}
