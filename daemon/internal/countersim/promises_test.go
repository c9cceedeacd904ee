package countersim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"snowflaked/api"
)

// grant is the numbers from first to last, which a process was asked for and gave.
type grant struct {
	by              *process
	name            string
	first, last     int64
	asked, answered time.Duration
}

func (g grant) String() string {
	return fmt.Sprintf("%s %d..%d from %s (asked at %s, answered at %s)", g.name, g.first, g.last, g.by.name, g.asked, g.answered)
}

type refusedCount struct {
	grant
	amount  int64
	refusal *api.Refusal
}

type floor struct {
	grant
	// forgotten holds the processes whose registration etcd had dropped out of turn.
	forgotten map[*process]bool
}

// ledger is what happened, as clients and the network saw it.
type ledger struct {
	processes []*process
	// counted and read are of counters that never expire, and births of those that do.
	counted, read, births []grant
	refused               []refusedCount
	// drawn is the numbers that clients got out of the blocks.
	blocks, drawn []grant
	floors        []floor
	losses        []*loss
	frozenEras    []string
	skipped       bool
}

func (w *world) violate(format string, args ...any) {
	if !w.t.Failed() { // the first says the most
		w.t.Errorf(format, args...)
	}
}

func (w *world) checkPromises() {
	w.checkNoneTwice(w.counted, func(g grant) grant { return g })
	w.checkNoneTwice(w.drawn, w.blockOf)
	w.checkFloors()
	w.checkLifetimes()
	w.checkFreezes()
	if len(w.losses) == 0 {
		w.checkOrder()
	}
}

func within(times []time.Duration, from, to time.Duration) bool {
	return slices.ContainsFunc(times, func(at time.Duration) bool { return from <= at && at <= to })
}

// lostWriteOf reports whether a loss took a write that etcd had acknowledged to the process.
func (w *world) lostWriteOf(p *process, l *loss) bool {
	lost := func(g grant) bool { return g.by == p && g.asked > l.savedAt && g.answered < l.at }
	return slices.ContainsFunc(w.counted, lost) || slices.ContainsFunc(w.blocks, lost)
}

// excused reports whether nothing could have kept etcd's later answer from repeating its earlier one.
// That takes a loss between them, another process, and one of two things:
//   - No host had noticed the loss, the second had lost nothing, and etcd showed no sign of it.
//   - The first was dead or out of reach, and the operator thawed without it and skipped too little.
func (w *world) excused(earlier, later grant) bool {
	return earlier.by != later.by && slices.ContainsFunc(w.losses, func(l *loss) bool {
		if l.at < earlier.asked || later.answered < l.at {
			return false
		}
		if later.asked < l.frozenAt && l.hiddenAt <= later.answered && l.hiddenAt <= l.frozenAt && !w.lostWriteOf(later.by, l) {
			return true
		}
		first := earlier.by
		// A call that began before the loss can hold a process up after it.
		absent := first.dead && first.diedAt <= later.answered || within(first.troubledAt, l.at-5*time.Second, later.answered)
		return l.frozenAt <= later.answered && absent && !within(first.reportedAt, l.frozenAt, later.asked)
	})
}

func (w *world) eitherExcused(a, b grant) bool { return w.excused(a, b) || w.excused(b, a) }

func (w *world) blockOf(numbers grant) grant {
	for _, block := range w.blocks {
		if block.by == numbers.by && block.name == numbers.name && block.first <= numbers.first && numbers.last <= block.last {
			return block
		}
	}
	w.violate("%s is from no block", numbers)
	return numbers
}

// checkNoneTwice takes the numbers that were handed out, and what finds etcd's answer behind each.
func (w *world) checkNoneTwice(handed []grant, source func(grant) grant) {
	handed = slices.SortedFunc(slices.Values(handed), func(a, b grant) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.first, b.first))
	})
	for i, a := range handed {
		for _, b := range handed[i+1:] {
			if b.name != a.name || b.first > a.last {
				break
			}
			if !w.eitherExcused(source(a), source(b)) {
				w.violate("handed out twice:\n%s, out of %s\n%s, out of %s", a, source(a), b, source(b))
			}
		}
	}
}

// checkOrder holds each counter's answers to the order of real time.
func (w *world) checkOrder() {
	answers := slices.Concat(w.counted, w.read)
	slices.SortFunc(answers, func(a, b grant) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.last, b.last)) })
	var latestAsked grant
	for i, g := range answers {
		if i == 0 || g.name != latestAsked.name || g.asked > latestAsked.asked {
			latestAsked = g
		}
		if latestAsked.last < g.last && g.answered < latestAsked.asked {
			w.violate("%s came after %s", latestAsked, g)
		}
	}
}

// checkTotal holds a counter's last value to the additions: each answered one once, and each doubtful one at most once.
func (w *world) checkTotal(name string, total int64) {
	var certain, doubtful int64
	for _, g := range w.counted {
		if g.name == name {
			certain += g.last - g.first + 1
		}
	}
	for _, r := range w.refused {
		if r.name == name && r.refusal.Code == api.Uncertain {
			doubtful += r.amount
		}
	}
	if len(w.losses) == 0 && (total < certain || total > certain+doubtful && !w.skipped) {
		w.violate("%s ends at %d after additions of %d, and doubtful ones of %d", name, total, certain, doubtful)
	}
}

// checkFloors excuses a host that etcd had forgotten: whoever raised the floor could not know of it.
func (w *world) checkFloors() {
	for _, f := range w.floors {
		for _, g := range w.drawn {
			if g.name == f.name && g.asked > f.answered && g.first <= f.last && !f.forgotten[g.by] && !w.eitherExcused(f.grant, w.blockOf(g)) {
				w.violate("%s is not above the floor %s; it is out of %s", g, f, w.blockOf(g))
			}
		}
	}
}

func (w *world) checkLifetimes() {
	const allowed = 2 * time.Second
	for i, a := range w.births {
		for _, b := range w.births[i+1:] {
			if a.name == b.name && max(b.answered-a.asked, a.answered-b.asked) < lifetime-allowed && !w.eitherExcused(a, b) {
				w.violate("a counter expired early:\n%s\n%s", a, b)
			}
		}
	}
}

func (w *world) checkFreezes() {
	if len(w.losses) == 0 && len(w.frozenEras) > 0 {
		w.violate("the cluster froze without a loss")
	}
	for _, l := range w.losses {
		for _, p := range w.processes {
			if l.frozenAt == never && !p.dead && w.lostWriteOf(p, l) {
				w.violate("the loss at %s took a write of %s, which has frozen nothing", l.at, p.name)
			}
		}
	}
}
