package tally

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"snowflaked/registry/record"
)

var (
	depth     = flag.Int("depth", 4, "how many steps TestNoOrderOfEventsThawsWrongly takes before the last loss")
	maxFaults = flag.Int("faults", 2, "how many of them may be faults of a host")
)

const maxCounts, maxLosses = 2, 2

// step is something that can happen to a host. It may change nothing.
type step struct {
	name  string
	fault bool
	take  func(f *fleet, n int)
}

func ifUp(take func(*fleet, int)) func(*fleet, int) {
	return func(f *fleet, n int) {
		if f.hosts[n].up {
			take(f, n)
		}
	}
}

func steps(start fleet) []step {
	return []step{
		{"makes a round", false, (*fleet).round},
		{"follows", false, (*fleet).follow},
		{"counts", false, func(f *fleet, n int) {
			if f.counts < maxCounts {
				f.count(n)
			}
		}},
		{"is struck off", false, func(f *fleet, n int) {
			if slices.Contains(Gone(f.etcd.roster(), nil, 0), string(f.etcd.list[n].identity)) {
				f.etcd.list[n] = entry{}
				f.write()
			}
		}},
		{"has its lease lapse while it is down", false, func(f *fleet, n int) {
			if f.etcd.list[n].alive && !f.hosts[n].up {
				f.dropKeys(n)
			}
		}},
		{"is cut off for a lease", true, ifUp(func(f *fleet, n int) {
			if f.etcd.list[n].alive {
				f.hosts[n].facts.edit((*Facts).NoteEtcdAway)
				f.hosts[n].lostEtcd = true
				f.dropKeys(n)
			}
		})},
		{"stops", true, ifUp(func(f *fleet, n int) {
			f.round(n)
			f.end(n)
			f.etcd.list[n] = entry{}
			f.write()
		})},
		{"crashes", true, ifUp((*fleet).end)},
		{"loses power", true, ifUp(func(f *fleet, n int) {
			f.end(n)
			h, era := &f.hosts[n], record.Era{}
			if h.era == f.etcd.era {
				era = f.etcd.history().Era
			}
			// Its journal is as the disk last had it.
			h.facts, h.change, h.sawOpenAt = start.hosts[n].facts, change{}, start.hosts[n].sawOpenAt
			h.facts.follows = 0
			h.facts.edit(func(real *Facts) { real.Forget(era) })
		})},
		{"fills its disk", true, ifUp(func(f *fleet, n int) {
			if e := &f.etcd.list[n]; e.keepsSince != 0 {
				f.hosts[n].willing, e.keepsSince, e.confirmedAt = false, 0, 0
				f.write()
				f.observe(n)
			}
		})},
		{"has its backup rolled back", true, func(f *fleet, n int) {
			if h := &f.hosts[n]; f.reports[n].identity == 0 && h.backup != start.hosts[n].backup {
				h.backup = start.hosts[n].backup
			}
		}},
		{"sees etcd lost", false, ifUp(func(f *fleet, n int) {
			if f.losses < maxLosses {
				f.lose()
				f.round(n)
			}
		})},
		{"sees etcd lost, and the fleet refills it", false, func(f *fleet, n int) {
			if n == 0 && f.losses < maxLosses {
				f.lose()
				f.heal()
			}
		}},
	}
}

// settled returns a quiet fleet. Each host is a letter: k keeps a backup, c counts, b does both, and i neither.
// n is a newcomer that is willing to keep one, and o one that is not.
func settled(kinds string) (f fleet) {
	f.etcd.at = at{1, 1}
	for range 4 {
		for n, kind := range kinds {
			h := &f.hosts[n]
			if h.willing, h.counting = strings.ContainsRune("kbn", kind), strings.ContainsRune("cb", kind); !strings.ContainsRune("no", kind) {
				f.round(n)
				f.follow(n)
			}
		}
	}
	return f
}

// TestNoOrderOfEventsThawsWrongly goes through every order of steps up to a depth, and loses etcd after each.
func TestNoOrderOfEventsThawsWrongly(t *testing.T) {
	for _, kinds := range []string{"bbb", "bkn", "bko", "bcn", "kco", "kio", "knn"} {
		t.Run(kinds, func(t *testing.T) {
			t.Parallel()
			explore(t, settled(kinds))
		})
	}
}

// trail is how a state was first reached.
type trail struct {
	before *trail
	host   int
	step   *step
}

func (t *trail) String() string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%s\nhost %d %s", t.before, t.host, t.step.name)
}

func explore(t *testing.T, start fleet) {
	t.Helper()
	all, seen, level := steps(start), map[fleet]*trail{start: nil}, []fleet{start}
	for left := *depth; left > 0; left-- {
		var next []fleet
		for _, from := range level {
			for i := range len(all) * hosts {
				f, step, n := from, &all[i/hosts], i%hosts
				if step.fault && int(f.faults) == *maxFaults {
					continue
				}
				if step.take(&f, n); f != from && step.fault {
					f.faults++
				}
				// With a fault and no number, a last state can show nothing.
				if left == 1 && f.counts == 0 && f.faults > 0 || seen[f] != nil || f == start {
					continue
				}
				seen[f], next = &trail{seen[from], n, step}, append(next, f)
				if problem := f.checkLoss(); problem != "" {
					t.Fatalf("%s%s", problem, seen[f])
				}
			}
		}
		level = next
	}
	t.Logf("%d states", len(seen))
}
