package issuer_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

var errDiskFull = errors.New("no space left on device")

func TestStateFileCoversEveryIDThatLeft(t *testing.T) {
	for _, layout := range []string{"twitter", "sonyflake"} {
		r := newRig(t, layout)
		for n := range 200 {
			issuedMs := r.decode(r.next()).UnixMs
			if ahead := r.recordedMs() - issuedMs; ahead < 0 || ahead > maxClockWait.Milliseconds() {
				t.Fatalf("%s, ID %d: the state file is %d ms ahead of it", layout, n, ahead)
			}
			if r.pass(r.layout.Tick()); n%70 == 69 {
				r.pass(time.Second)
			}
		}
	}
}

// sustain uses every tick for long enough that the state file is written ahead.
func (r *rig) sustain() (last api.ID) {
	for r.recordedMs() <= r.clock.WallMs() {
		if r.pass(time.Millisecond); r.clock.Mono > time.Second {
			r.t.Fatal("the state file is never written ahead")
		}
		last = r.next()
	}
	return last
}

func TestCrashUnderLoadCostsAWaitAndNoRefusal(t *testing.T) {
	r := newRig(t, "twitter")
	before := r.sustain()
	r.restart()
	waiting := r.place(1)
	r.wantWaiting(waiting)
	r.pass(maxClockWait)
	r.wantIncreasing(before, r.ids(waiting)[0])
}

func TestStopRecordsTheTrueLastTime(t *testing.T) {
	r := newRig(t, "twitter")
	want := r.decode(r.sustain()).UnixMs
	if got := r.Stop(); got != want || r.recordedMs() != want {
		t.Errorf("Stop returned %d and the file holds %d, want %d", got, r.recordedMs(), want)
	}
	r.wantRefusal(r.place(1), api.NoSlot)
}

func TestStateFileIsWrittenOnlyForANewTick(t *testing.T) {
	r := newRig(t, "twitter")
	r.next()
	writes := r.disk.writes
	r.next()
	r.pass(time.Second)
	r.Report()
	if more := r.disk.writes - writes; more != 0 {
		t.Errorf("%d more writes", more)
	}
}

func TestFailedWriteRefusesUntilTheDiskRecovers(t *testing.T) {
	r := newRig(t, "twitter")
	before := r.next()
	r.pass(time.Millisecond)
	r.disk.failure = errDiskFull
	for range 2 { // the first failure must not leave the tick open
		r.wantRefusal(r.place(1), api.Storage)
	}
	if refusal := r.Report().Refusal; refusal == nil || !strings.Contains(refusal.Message, errDiskFull.Error()) {
		t.Errorf("the report does not give the cause: %v", refusal)
	}
	r.disk.failure = nil
	after := r.next()
	r.wantIncreasing(before, after)
	if r.recordedMs() != r.decode(after).UnixMs {
		t.Error("the state file does not cover the ID")
	}
}
