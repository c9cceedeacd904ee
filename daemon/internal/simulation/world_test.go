package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/etcdfake"
)

// origin is the true time at which every run begins.
var origin = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

// world is one run. Only one thing happens in it at a time, in an order that the seed decides.
type world struct {
	scenario
	rand    *rand.Rand
	now     time.Duration // true time since origin
	agenda  []event       // latest first
	hosts   []*host
	ledger  ledger
	bids    map[string]bid
	forks   []*fork
	crashed []*process // whose coroutines are still to be unwound
	serial  int        // the last number given to a file, a device or a boot

	etcd     *etcdfake.Etcd
	observer *registry.Registry
	snapshot *snapshot // the operator's latest
	backup   backupHost
	eras     []string // all that there have been
	// lossUnrecorded is set from a loss until a host has frozen the cluster for it.
	lossUnrecorded bool
	frozen         bool // at the last look

	counts    census
	trace     *strings.Builder // nil unless wanted, since formatting would dominate a run
	violation error
	ended     bool
}

type event struct {
	at     time.Duration
	happen func()
}

// simulate plays the run of a seed. In its bubble no timer of the daemon's fires because the machine is slow.
func simulate(t *testing.T, seed uint64, trace *strings.Builder) (counts census, violation error) {
	synctest.Test(t, func(*testing.T) { counts, violation = play(seed, trace) })
	return counts, violation
}

func play(seed uint64, trace *strings.Builder) (census, error) {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, ledger: ledger{byTick: map[slotTick][]stretch{}}}
	w.scenario, w.bids, w.backup.world = w.drawScenario(), map[string]bid{}, w
	w.startEtcd()
	w.logf("world", "layout %s; %s; reserve %s; lease %s; slots wanted %v; standalone %t; no memory %t; backup %t; log index hidden %t",
		w.settings.Layout, w.pool, w.settings.Reserve, w.settings.LeaseTTL, w.slotsWanted, w.standalone, w.noMemory, w.keepsBackup, w.hidesLogIndex)
	for n, slots := range w.slotsWanted {
		w.hosts = append(w.hosts, newHost(w, string(rune('A'+n)), slots))
	}
	w.tend()
	w.storm()
	w.calm()
	w.trace = nil
	for _, h := range w.hosts {
		h.kill()
	}
	for _, p := range w.crashed {
		p.unwind()
	}
	awaitJournals()
	return w.counts, w.violation
}

// after schedules an event. Those of one moment happen in the order of scheduling.
func (w *world) after(delay time.Duration, happen func()) {
	at := w.now + delay
	n, _ := slices.BinarySearchFunc(w.agenda, at, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	w.agenda = slices.Insert(w.agenda, n, event{at, happen})
}

// pass lets time go by, and stops at a violation.
func (w *world) pass(d time.Duration) {
	const mostAtOneMoment = 10_000
	end := w.now + d
	for atThisMoment := 0; !w.ended && len(w.agenda) > 0 && w.agenda[len(w.agenda)-1].at <= end; atThisMoment++ {
		next := w.agenda[len(w.agenda)-1]
		w.agenda = w.agenda[:len(w.agenda)-1]
		if next.at > w.now {
			w.now, atThisMoment = next.at, 0
		} else if atThisMoment > mostAtOneMoment {
			w.violate("busy loop: time has stopped passing")
			w.ended = true
		}
		next.happen()
	}
	w.now = end
}

func (w *world) elapsed() time.Duration { return w.now }

// violate ends the run, unless -only asks for another kind of violation.
func (w *world) violate(format string, args ...any) {
	if !w.ended && strings.Contains(format, *only) {
		w.violation, w.ended = fmt.Errorf(format, args...), true
		w.logf("world", "VIOLATION: %v", w.violation)
	}
}

func (w *world) logf(who, format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %-5s %s\n", w.now.Seconds(), who, fmt.Sprintf(format, args...))
	}
}

// moment is Unix milliseconds, which a trace shows as the time since origin.
type moment int64

func (m moment) String() string {
	if m == 0 {
		return "never"
	}
	return fmt.Sprintf("@%.3f", time.UnixMilli(int64(m)).Sub(origin).Seconds())
}

func (w *world) nextSerial() int {
	w.serial++
	return w.serial
}

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.rand.Int64N(int64(high-low)))
}

// upTo favours short times, so that events often fall within one tick or one call to etcd.
func (w *world) upTo(limit time.Duration) time.Duration {
	return w.between(0, limit>>pick(w, 0, 0, 2, 4, 8, 12))
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }
