package countersim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// grant is the numbers from first to last, which a process was asked for and gave. name is a path.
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

// ledger is what happened, as clients and operators saw it.
type ledger struct {
	processes []*process
	// counted and read are of counters that only rise, and births of those that expire.
	counted, read, births []grant
	refused               []refusedCount
	// drawn is the numbers that clients got out of the blocks.
	drawn  []grant
	floors []floor
	// skips is the thaws that were given one, as last.
	skips []*grant
	// These allow what no design can rule out. A scenario that is built not to reach it leaves them off.
	allowsExcuses, allowsTheCaseThatRemains bool
	violated                                map[string]bool
}

func (w *world) violate(format string, args ...any) {
	// The first of a kind says the most.
	if kind, _, _ := strings.Cut(format, " "); !w.violated[kind] {
		w.violated[kind] = true
		w.t.Errorf(format, args...)
	}
}

func (w *world) checkPromises() {
	w.checkNoneTwice(slices.Concat(w.counted, w.drawn))
	w.checkFloors()
	w.checkLifetimes()
	w.checkFreezes()
	if len(w.losses) == 0 {
		w.checkOrder()
	}
}

func (h *host) forgotBetween(from, to time.Duration) bool {
	return slices.ContainsFunc(h.forgotAt, func(at time.Duration) bool { return from <= at && at <= to })
}

// couldNotNotice reports whether a host had lost no write that it remembers, and etcd showed no other sign.
func (l *loss) couldNotNotice(h *host, at time.Duration) bool {
	return l.hiddenAt <= min(at, l.frozenAt) && (!l.remembered[h] || h.forgotBetween(l.at, at))
}

// wasUnnoticed reports whether the later answer came from an etcd that had lost the earlier one, before any host had found that.
func (w *world) wasUnnoticed(earlier, later grant) bool {
	return slices.ContainsFunc(w.losses, func(l *loss) bool {
		return earlier.asked <= l.at && l.at <= later.answered && later.asked < l.frozenAt && l.couldNotNotice(later.by.host, later.answered)
	})
}

// wasPassedOver reports whether an answer was lost, and its host was dead or had forgotten it while the others had nothing to go by.
func (w *world) wasPassedOver(g grant) bool {
	return slices.ContainsFunc(w.losses, func(l *loss) bool {
		lasted := l.frozenAt-l.at > leaseTTL && g.by.dead.Load() || g.by.forgotBetween(g.asked, l.frozenAt) && l.frozenAt-l.at > time.Second
		return l.savedAt <= g.answered && g.asked <= l.at && l.hiddenAt <= l.frozenAt && lasted
	})
}

// wasGivenUp reports whether an operator thawed between two answers, was told that the earlier one's host
// or the backup was wanting, and gave too small a skip to pass it.
func (w *world) wasGivenUp(earlier, later grant) bool {
	return slices.ContainsFunc(w.freezes, func(f *freeze) bool {
		had, host := f.beforeTheSkip[earlier.name], earlier.by.host
		told := !f.refill.Qualifies || !f.heard(host) || slices.Contains(f.refill.Forgotten, host.name) || host.forgotBetween(earlier.asked, f.thawedAt)
		tooSmall := !had.exists || had.value+f.skip < earlier.last || expiring[earlier.name]
		return earlier.asked <= f.thawedAt && f.thawedAt <= later.answered && f.skip >= 0 && told && tooSmall
	})
}

// sourcesOf returns the answers of etcd that numbers can be out of.
func (w *world) sourcesOf(g grant) (sources []grant) {
	if !strings.HasPrefix(g.name, record.SequencesFolder) {
		return []grant{g}
	}
	for _, block := range w.blocks {
		if block.by == g.by && block.name == g.name && block.last >= g.last && block.asked <= g.answered {
			block.first, block.last = g.first, g.last
			sources = append(sources, block)
		}
	}
	return sources
}

// excused reports whether nothing could have kept one of two answers from repeating the other.
func (w *world) excused(these, those []grant) bool {
	inOrder := func(earlier, later grant) bool {
		return w.wasUnnoticed(earlier, later) || w.wasGivenUp(earlier, later) || w.wasPassedOver(earlier)
	}
	return w.allowsExcuses && slices.ContainsFunc(these, func(a grant) bool {
		return slices.ContainsFunc(those, func(b grant) bool { return inOrder(a, b) || inOrder(b, a) })
	})
}

func (w *world) checkNoneTwice(handed []grant) {
	slices.SortFunc(handed, func(a, b grant) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.first, b.first)) })
	for i, a := range handed {
		for _, b := range handed[i+1:] {
			if b.name != a.name || b.first > a.last {
				break
			}
			if !w.excused(w.sourcesOf(a), w.sourcesOf(b)) {
				w.violate("handed out twice:\n%s\n%s", a, b)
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
// So a fleet that has healed has left no gap.
func (w *world) checkTotal(name string, total int64) {
	var certain, doubtful int64
	for _, g := range w.counted {
		if g.name == named(name).Path() {
			certain += g.last - g.first + 1
		}
	}
	for _, r := range w.refused {
		// A write that a loss has overtaken is refused as frozen, and a backup may have it.
		if r.name == named(name).Path() && (r.refusal.Code == api.Uncertain || r.refusal.Code == api.Frozen && len(w.losses) > 0) {
			doubtful += r.amount
		}
	}
	skipped := slices.ContainsFunc(w.skips, func(g *grant) bool { return g.last > 0 })
	if len(w.losses) == 0 && total < certain || total > certain+doubtful && !skipped {
		w.violate("%s ends at %d after additions of %d, and doubtful ones of %d", name, total, certain, doubtful)
	}
}

// checkFloors excuses a host that etcd had forgotten: whoever raised the floor could not know of it.
func (w *world) checkFloors() {
	for _, f := range w.floors {
		for _, g := range w.drawn {
			if g.name == f.name && g.asked >= f.answered && g.first <= f.last && !f.forgotten[g.by] && !w.excused([]grant{f.grant}, w.sourcesOf(g)) {
				w.violate("%s is not above the floor %s", g, f)
			}
		}
	}
}

func (w *world) checkLifetimes() {
	const allowed = 2 * time.Second
	for i, a := range w.births {
		for _, b := range w.births[i+1:] {
			if a.name == b.name && max(b.answered-a.asked, a.answered-b.asked) < lifetime-allowed && !w.excused([]grant{a}, []grant{b}) {
				w.violate("a counter expired early:\n%s\n%s", a, b)
			}
		}
	}
}

func (w *world) checkFreezes() {
	if len(w.losses) == 0 && len(w.freezes) > 0 {
		w.violate("the cluster froze without a loss")
	}
	for _, l := range w.losses[max(len(w.losses)-1, 0):] { // the last may have undone the others
		for h, remembered := range l.remembered {
			if l.frozenAt == never && w.now() > l.at+leaseTTL && remembered && h.running != nil && h.cutOffUntil < l.at && !h.forgotBetween(l.at, never) {
				w.violate("the loss at %s took a write of %s, which has frozen nothing", l.at, h.name)
			}
		}
	}
}
