package simulation

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// defaultRuns is quick under the race detector. .ci/mutations runs more.
const defaultRuns = 200

var (
	runs      = flag.Uint64("runs", defaultRuns, "how many runs to simulate; with 1 and -v the trace is shown")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run")
	only      = flag.String("only", "", "go on past every violation that does not have these words")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // so little stays alive that collecting would take a third of the time
	m.Run()
}

func traceOf(t *testing.T, seed uint64) (string, census) {
	var trace strings.Builder
	counts, _ := simulate(t, seed, &trace) // a violation is in the trace
	return trace.String(), counts
}

// simulateBatch returns the sum of the runs' counts, or else the lowest seed that fails and why.
func simulateBatch(t *testing.T, first, count uint64) (total census, failedSeed uint64, violation error) {
	var mu sync.Mutex
	var started atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := started.Add(1); n <= count; n = started.Add(1) {
				seed := first + n - 1
				counts, err := simulate(t, seed, nil)
				mu.Lock()
				if total.add(counts); err != nil && (violation == nil || seed < failedSeed) {
					failedSeed, violation = seed, err
					started.Store(count)
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return total, failedSeed, violation
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	total, seed, violation := simulateBatch(t, *firstSeed, *runs)
	if violation != nil {
		trace, _ := traceOf(t, seed)
		t.Fatalf("\n%s\nseed %d: %v\nreplay: go test ./daemon/internal/simulation -run %s -seed %[2]d -runs 1", trace, seed, violation, t.Name())
	}
	if *runs == 1 {
		trace, _ := traceOf(t, *firstSeed)
		t.Log("\n" + trace)
	}
	t.Logf("%d runs issued %d IDs", *runs, total.ids)
	if *runs < defaultRuns {
		return // too few to expect everything in
	}
	expect := func(what string, count int) {
		if t.Logf("%9d  %s", count, what); count == 0 {
			t.Errorf("no run had this, so the batch proves less than it should: %s", what)
		}
	}
	for kind, count := range total.faults {
		expect(fault(kind).String(), count)
	}
	for kind, count := range total.sights {
		expect(sight(kind).String(), count)
	}
}

func TestSeedReplaysItsRun(t *testing.T) {
	var previous string
	for seed := *firstSeed; seed < *firstSeed+4; seed++ {
		trace, counts := traceOf(t, seed)
		if again, _ := traceOf(t, seed); again != trace {
			t.Fatalf("seed %d gave two traces:\n%s\nand:\n%s", seed, trace, again)
		}
		if untraced, _ := simulate(t, seed, nil); untraced != counts {
			t.Fatalf("tracing changed the run of seed %d: %+v, not %+v", seed, counts, untraced)
		}
		if trace == previous {
			t.Fatalf("seeds %d and %d gave the same trace", seed-1, seed)
		}
		previous = trace
	}
}
