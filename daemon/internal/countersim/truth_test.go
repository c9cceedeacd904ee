package countersim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// state is what a client can learn of a name.
type state struct {
	exists           bool
	value, expiresMs int64
}

func stateOf(c record.Counter) state { return state{c.Exists, c.Value, c.ExpiresMs} }

// version is a state that a write left in an open cluster.
type version struct {
	state
	by           *process
	at           time.Duration
	acknowledged bool
	// diverged is set if it was written to an etcd whose loss had not been found yet.
	diverged bool
}

// freeze is one that followed a loss.
type freeze struct {
	era          string
	at, thawedAt time.Duration
	// found is what etcd held when the loss was found.
	found, beforeTheSkip map[string]state
	// These are set at the thaw. skip is the least that an operator gave, or -1 if nothing was said to be missing.
	skip   int64
	refill record.Refill
}

// truth is what happened in etcd, which no host sees all of. Its methods need the lock.
type truth struct {
	// history is by path. It begins anew at each thaw.
	history map[string][]*version
	blocks  []grant
	losses  []*loss
	freezes []*freeze
	// forked is set once a host that could not notice a loss has counted on that etcd, or backed it up. One era then has two histories.
	forked bool
	// unbacked is the latest revision of each era at which no host kept a backup.
	unbacked map[string]int64
}

func rangesOf(folders ...string) (ranges []kv.Watched) {
	for _, folder := range folders {
		ranges = append(ranges, kv.Watched{Keys: kv.Prefix(prefix + folder)})
	}
	return ranges
}

// observeWrite follows etcd's latest transaction.
func (w *world) observeWrite(s *site, by *process) {
	close(s.changed)
	s.changed = make(chan struct{})
	was := s.era
	s.era = stored[record.Era](s, record.EraKey)
	if w.observeLog(); len(s.keys(record.BackupsFolder)) == 0 {
		w.unbacked[s.era.ID] = s.etcd.Revision()
	}
	f := w.freezeOf(s.era.ID)
	if f == nil && s.era.Frozen != nil && s.era.Frozen.LostHistory {
		f = w.observeFreeze(s)
	}
	events, _ := s.etcd.Events(s.etcd.Revision(), rangesOf(record.CountersFolder, record.SequencesFolder))
	paths := map[string]bool{}
	for _, event := range events {
		paths[registry.RecordPath(strings.TrimPrefix(string(event.Kv.Key), prefix))] = true
	}
	for path := range paths {
		if c := s.counter(path); s.era.Frozen == nil || !s.era.Frozen.LostHistory {
			w.observeChange(s, c, by)
		} else if c.Stored.Repair != "skipped "+s.era.Frozen.ID {
			if f.beforeTheSkip[path] = stateOf(c); s.era.Frozen.Complete && w.history[path] != nil { // late data raises it, as after the thaw
				w.history[path] = append(w.history[path], &version{state: stateOf(c), at: w.now()})
			}
		}
	}
	if was.Frozen != nil && !was.Frozen.Complete && s.era.Frozen != nil && s.era.Frozen.Complete {
		w.observeOvertakenSkip(s, f)
	}
	if was.ID == s.era.ID && was.Frozen != nil && was.Frozen.LostHistory && s.era.Frozen == nil && !w.lossIsPending(s) {
		w.observeThaw(s, f, was.Frozen.Complete)
	}
	if w.onWrite != nil {
		w.onWrite(by)
	}
}

// observeOvertakenSkip is for a refill that is complete before an operator's skip is. The skip stays on the names that it has reached.
func (w *world) observeOvertakenSkip(s *site, f *freeze) {
	for path := range w.history {
		if c := s.counter(path); c.Stored.Repair == "skipped "+s.era.Frozen.ID {
			f.beforeTheSkip[path] = stateOf(c)
			w.history[path] = append(w.history[path], &version{state: stateOf(c), at: w.now()})
		}
	}
}

func (w *world) lossIsPending(s *site) bool {
	return s == w.site && len(w.losses) > 0 && w.losses[len(w.losses)-1].frozenAt == never
}

func (w *world) freezeOf(era string) *freeze {
	if n := slices.IndexFunc(w.freezes, func(f *freeze) bool { return f.era == era }); n >= 0 {
		return w.freezes[n]
	}
	return nil
}

func (w *world) observeChange(s *site, c record.Counter, by *process) {
	path := c.Path()
	if w.history[path] == nil {
		w.history[path] = []*version{{acknowledged: true}}
	}
	w.forked = w.forked || w.lossIsPending(s)
	if last := w.history[path][len(w.history[path])-1]; last.state != stateOf(c) || w.lossIsPending(s) {
		w.history[path] = append(w.history[path], &version{state: stateOf(c), by: by, at: w.now(), diverged: w.lossIsPending(s)})
	}
	if c.Space == record.Sequences {
		w.blocks = append(w.blocks, grant{by: by, name: path, last: c.Value, asked: w.now(), answered: w.now()})
	}
}

// acknowledge marks the first write that can be that of a command which has just been answered.
func (w *world) acknowledge(by *process, path string, asked time.Duration) {
	if n := slices.IndexFunc(w.history[path], func(v *version) bool { return v.by == by && v.at >= asked }); n >= 0 {
		w.history[path][n].acknowledged = true
	}
}

func (w *world) observeFreeze(s *site) *freeze {
	f := &freeze{era: s.era.ID, at: w.now(), thawedAt: never, beforeTheSkip: map[string]state{}}
	for path := range w.history {
		f.beforeTheSkip[path] = stateOf(s.counter(path))
	}
	f.found = maps.Clone(f.beforeTheSkip)
	w.logf("frozen: %s", s.era.Frozen.Cause)
	for _, l := range w.losses {
		l.frozenAt = min(l.frozenAt, w.now())
	}
	w.freezes = append(w.freezes, f)
	return f
}

// observeThaw holds a thaw to what it says: unless an operator has given a skip for it, nothing is missing.
func (w *world) observeThaw(s *site, f *freeze, complete bool) {
	var skips []int64
	for _, command := range w.skips {
		if command.answered >= f.at {
			skips = append(skips, command.last)
		}
	}
	f.thawedAt, f.skip, f.refill = w.now(), -1, stored[record.Refill](s, "refill")
	w.logf("thawed: complete %t, skips %v, heard %v, %+v, from %v", complete, skips, slices.Sorted(maps.Values(f.refill.Heard)), f.refill.Gaps, f.beforeTheSkip)
	for _, g := range slices.Concat(w.counted, w.drawn) { // nothing excuses this
		if has := f.beforeTheSkip[g.name]; has.value < g.last && g.last <= f.found[g.name].value {
			w.violate("a refill has taken etcd from %d to %d after %s", f.found[g.name].value, has.value, g)
		}
	}
	switch {
	case w.isTheCaseThatRemains(f):
		f.skip = 0
	case !complete && len(skips) > 0:
		f.skip = slices.Min(skips)
	default:
		w.checkNothingIsMissing(f)
	}
	for path := range w.history {
		w.history[path] = []*version{{state: stateOf(s.counter(path)), acknowledged: true}}
	}
}

func (f *freeze) heard(h *host) bool {
	return slices.Contains(slices.Collect(maps.Values(f.refill.Heard)), h.name)
}

// isTheCaseThatRemains reports whether every host with a backup was cut off, while a host that has not reported since went on without them.
func (w *world) isTheCaseThatRemains(f *freeze) bool {
	backup := f.refill.Backup
	return w.allowsTheCaseThatRemains && f.refill.Qualifies && w.unbacked[backup.Era] > backup.Revision &&
		slices.ContainsFunc(w.hosts, func(h *host) bool { return !f.heard(h) || len(h.forgotAt) > 0 })
}

func (w *world) checkNothingIsMissing(f *freeze) {
	for _, g := range slices.Concat(w.counted, w.drawn) {
		now := grant{name: g.name, asked: w.now(), answered: w.now()}
		if has := f.beforeTheSkip[g.name]; has.value < g.last && g.answered <= w.now() && !slices.ContainsFunc(w.sourcesOf(g), func(source grant) bool { return w.wasGivenUp(source, now) || w.wasPassedOver(source) }) {
			w.violate("a wrong thaw: etcd has %d after %s", has.value, g)
		}
	}
	// A skip that a further loss has interrupted stays on the names that it had reached.
	interrupted := slices.ContainsFunc(w.skips, func(g *grant) bool { return g.last > 0 && g.answered > w.lastThaw(f)+time.Second && g.asked < f.at })
	for path, versions := range w.history {
		if problem := inexact(f.beforeTheSkip[path], versions); problem != "" && !expiring[path] && !interrupted {
			w.violate("an inexact thaw: %s %s", path, problem)
		}
	}
}

// inexact demands the last acknowledged state, or a later one.
func inexact(now state, versions []*version) string {
	last := 0
	for n, v := range versions {
		if v.diverged {
			return ""
		} else if v.acknowledged {
			last = n
		}
	}
	if slices.ContainsFunc(versions[last:], func(v *version) bool { return v.state == now }) {
		return ""
	}
	return fmt.Sprintf("is %+v, and was acknowledged as %+v at %s", now, versions[last].state, versions[last].at)
}

// lastThaw returns when the cluster was last open before a freeze, or 0.
func (w *world) lastThaw(before *freeze) (at time.Duration) {
	for _, f := range w.freezes {
		if f.thawedAt < before.at {
			at = max(at, f.thawedAt)
		}
	}
	return at
}
