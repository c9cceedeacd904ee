package tally

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"snowflaked/registry/record"
)

// The model is three hosts and an etcd, as plain values that can be compared. Every decision is this package's own.
// Each host counts a name of its own, so no later write hides a missing one. A loss is a wipe, which leaves the least.
// A host that takes no step is slow or cut off.

const hosts = 3

// at is a write: an era and a revision. The zero one is none.
type at struct{ era, revision int8 }

var eraNames = []string{"", "1", "2", "3", "4"}

func (a at) write() record.Write {
	return record.Write{Era: eraNames[a.era], Revision: int64(a.revision)}
}

func atOf(w record.Write) at {
	return at{int8(slices.Index(eraNames, w.Era)), int8(min(w.Revision, math.MaxInt8))}
}

func (a at) after(b at) bool { return a.era > b.era || a.era == b.era && a.revision > b.revision }

// An identity is a letter, which is 0 for none.
type identity byte

type entry struct {
	identity                identity
	created, revision       int8
	counting, alive         bool
	keepsSince, confirmedAt int8
}

type phase int8

const (
	open phase = iota
	refilling
	complete
)

// data is what etcd holds, and so what a backup does.
type data struct {
	at
	phase  phase
	list   [hosts]entry
	values [hosts]int8
}

type facts struct {
	answers                                string
	needs                                  at
	forgot, followed                       bool
	settled, unbacked, follows, followedIn int8
}

// change is a host's last unconfirmed write.
type change struct {
	at
	value int8
}

type host struct {
	up, willing, counting, mayCount bool
	life, era                       int8
	facts                           facts
	change                          change
	backup                          data

	// The rest only tells the case that remains.
	// unbackedAt is when no backup was first found confirmed, after this host's ended.
	unbackedAt, sawOpenAt at
	lostEtcd              bool
}

type report struct {
	identity identity
	facts    facts
	change   change
}

type fleet struct {
	etcd    data
	hosts   [hosts]host
	reports [hosts]report
	// acknowledged is each host's last number.
	acknowledged           [hosts]int8
	faults, losses, counts int8
}

func (f facts) real() Facts {
	return Facts{
		Answers: strings.Split(f.answers, ""), Needs: f.needs.write(), Forgot: f.forgot, Followed: f.followed,
		Settled: AnyOf(eraNames[f.settled]), Unbacked: eraNames[f.unbacked], Following: eraNames[f.follows], FollowedIn: eraNames[f.followedIn],
	}
}

func (f *facts) edit(change func(*Facts)) {
	real := f.real()
	change(&real)
	era := func(name string) int8 { return int8(slices.Index(eraNames, name)) }
	*f = facts{strings.Join(real.Answers, ""), atOf(real.Needs), real.Forgot, real.Followed, era(real.Settled.Era), era(real.Unbacked), era(real.Following), era(real.FollowedIn)}
}

func (f *fleet) identity(n int) identity { return identity('0' + n*25 + int(f.hosts[n].life)) }

func (d data) history() record.History {
	h := record.History{Era: record.Era{ID: eraNames[d.era], Earlier: eraNames[1:max(d.era, 1)]}, Revision: int64(d.revision)}
	if d.phase != open {
		h.Era.Frozen = &record.Frozen{Reason: record.Loss, LostHistory: true, Complete: d.phase == complete}
	}
	return h
}

func (e entry) listing(n int) record.Listing {
	return record.Listing{Identity: string(e.identity), Host: string(rune('A' + n)), Counting: e.counting, Created: int64(e.created), Revision: int64(e.revision)}
}

func (d data) contents() record.Contents {
	contents := record.Contents{History: d.history()}
	for n, e := range d.list {
		if e.identity != 0 {
			contents.Listed = append(contents.Listed, e.listing(n))
		}
		if e.keepsSince != 0 {
			contents.Keepers = append(contents.Keepers, string(e.identity))
		}
	}
	return contents
}

func (d data) roster() record.Roster {
	roster := record.Roster{Listed: d.contents().Listed, Alive: map[string]record.Alive{}}
	for _, e := range d.list {
		if e.alive {
			roster.Alive[string(e.identity)] = record.Alive{}
		}
	}
	return roster
}

func (f *fleet) isListed(n int) bool {
	return f.hosts[n].up && f.etcd.list[n].identity == f.identity(n)
}

func (f *fleet) view(n int) record.ClusterView {
	view := record.ClusterView{History: f.etcd.history(), Settling: f.etcd.phase != open, Self: record.Presence{Identity: string(f.identity(n))}}
	for _, e := range f.etcd.list {
		if e.keepsSince != 0 {
			confirmed := at{f.etcd.era, e.confirmedAt}.write()
			view.Backups = append(view.Backups, record.Backup{BackupKey: record.BackupKey{Confirmed: confirmed}, Identity: string(e.identity), Created: int64(e.keepsSince)})
		}
	}
	if f.isListed(n) {
		view.Self.Listing = f.etcd.list[n].listing(n)
		view.Self.BackedUp = IsBackedUp(view, view.Self.Listing.Revision)
	}
	return view
}

// write moves etcd on by a revision. It is called after the change.
func (f *fleet) write() {
	f.etcd.revision++
	if f.etcd.phase != refilling && !slices.ContainsFunc(f.etcd.list[:], func(e entry) bool { return e.confirmedAt != 0 }) {
		for n := range f.hosts {
			if h := &f.hosts[n]; h.unbackedAt == (at{}) && h.backup.era != 0 {
				h.unbackedAt = f.etcd.at
			}
		}
	}
}

func (f *fleet) observe(n int) {
	h, view := &f.hosts[n], f.view(n)
	h.mayCount = f.isListed(n) && h.mayCount || MayCount(view.Self)
	h.facts.edit(func(real *Facts) {
		if confirmed := atOf(real.Observe(view)); confirmed.revision != 0 && !h.change.after(confirmed) {
			h.change = change{}
		}
	})
	if f.etcd.phase == open {
		h.sawOpenAt, h.lostEtcd = f.etcd.at, false
	}
}

// round starts the host if it is down. It reads etcd, keeps the host on the list, and reports if a refill is under way.
func (f *fleet) round(n int) {
	h, e := &f.hosts[n], &f.etcd.list[n]
	if !h.up || h.era != f.etcd.era {
		h.up, h.life, h.era = true, h.life+1, f.etcd.era
	}
	f.observe(n)
	if listed := f.isListed(n); !listed || !e.alive || e.counting != h.counting {
		if !listed {
			*e = entry{identity: f.identity(n), created: f.etcd.revision + 1}
		}
		if !listed || e.counting != h.counting {
			e.revision, e.counting, h.mayCount = f.etcd.revision+1, h.counting, false
		}
		e.alive = true
		f.write()
		f.observe(n)
	}
	if f.etcd.phase != refilling {
		h.facts.settled = f.etcd.era
	} else if f.reports[n].identity == 0 {
		f.reports[n] = report{f.identity(n), h.facts, h.change}
	}
	for _, from := range f.reporters() {
		h.facts.edit(func(real *Facts) {
			real.HearReports([]record.Report{{Needs: f.reports[from].facts.needs.write()}}, h.backup.history())
		})
	}
}

// count goes by the host's last view, if that allows it. etcd compares the era and the entry on the list.
func (f *fleet) count(n int) {
	h := &f.hosts[n]
	if !h.up || !h.mayCount || h.facts.settled != h.era {
		h.counting = true
		f.round(n)
	}
	if h.mayCount && f.isListed(n) && f.etcd.phase == open && h.facts.settled == f.etcd.era {
		f.etcd.values[n]++
		f.write()
		h.change, f.acknowledged[n], f.counts = change{f.etcd.at, f.etcd.values[n]}, f.etcd.values[n], f.counts+1
	}
}

// follow takes a place, or catches up and confirms. The host sees its own confirmation only the first time.
func (f *fleet) follow(n int) {
	h, e, view := &f.hosts[n], &f.etcd.list[n], f.view(n)
	if !h.willing || !f.isListed(n) || !e.alive || !MayFollow(view) {
		return
	}
	first, was := e.confirmedAt == 0, h.backup
	if e.keepsSince != 0 && first && !IsBackedUp(view, int64(e.keepsSince)) || !first && !h.backup.isBehind(f.etcd) {
		return
	}
	f.write()
	h.backup, h.unbackedAt = f.etcd, at{}
	switch {
	case e.keepsSince == 0 && was.era != f.etcd.era && f.etcd.phase != open: // the copy comes first, and a loss may follow it
		h.unbackedAt = f.etcd.at
		return
	case e.keepsSince == 0:
		f.write()
		e.keepsSince = f.etcd.revision
	default:
		h.facts.needs, e.confirmedAt = f.etcd.at, f.etcd.revision
		f.write()
	}
	if first {
		f.observe(n)
	}
	if f.etcd.phase == complete && e.confirmedAt != 0 {
		f.etcd.phase = open
		f.write()
		f.observe(n)
	}
}

// isBehind reports whether etcd differs from a backup by more than confirmations.
func (d data) isBehind(etcd data) bool {
	for n := range d.list {
		d.list[n].confirmedAt = etcd.list[n].confirmedAt
	}
	d.revision = etcd.revision
	return d != etcd
}

func (f *fleet) dropKeys(n int) {
	e := &f.etcd.list[n]
	e.alive, e.keepsSince, e.confirmedAt = false, 0, 0
	f.write()
}

func (f *fleet) end(n int) {
	h := &f.hosts[n]
	h.up, h.mayCount, h.facts.follows = false, false, 0
}

func (f *fleet) lose() {
	f.etcd, f.reports, f.losses = data{at: at{f.etcd.era + 1, 1}, phase: refilling}, [hosts]report{}, f.losses+1
	for n := range f.hosts {
		f.hosts[n].lostEtcd = f.hosts[n].lostEtcd || f.hosts[n].up
	}
}

// putBack returns what a pass by one host puts back, with the reports of some.
func (f *fleet) putBack(by int, from []int) [hosts]int8 {
	values, backup := f.hosts[by].backup.values, f.hosts[by].backup.history()
	for _, n := range from {
		if c := f.reports[n].change; !Has(backup, c.write()) {
			writes := []record.Written{{Change: record.Change{Value: int64(c.value)}, Write: c.write()}}
			values[n] = int8(Merge(record.Change{Value: int64(values[n])}, backup, writes).Value)
		}
	}
	return values
}

// isComplete reports whether that pass is said to lack nothing.
func (f *fleet) isComplete(by int, from []int) bool {
	reports := make([]record.Report, len(from))
	for i, n := range from {
		real := f.reports[n].facts.real()
		reports[i] = real.Report()
		reports[i].Host, reports[i].Backup = string(rune('A'+n)), f.hosts[n].backup.write()
	}
	return Judge(f.hosts[by].backup.contents(), Found{}, reports, record.Roster{}).Complete()
}

// isTheCaseThatRemains reports whether every host that reports had lost touch with etcd by the time that the last backup ended.
func (f *fleet) isTheCaseThatRemains(by int, from []int) bool {
	unbackedAt := f.hosts[by].unbackedAt
	return unbackedAt != at{} && slices.ContainsFunc(from, func(n int) bool { return f.hosts[n].lostEtcd && f.hosts[n].backup.era != 0 }) &&
		!slices.ContainsFunc(from, func(n int) bool { return !unbackedAt.after(f.hosts[n].sawOpenAt) })
}

var subsets = [][]int{{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}}

// checkLoss loses etcd now, and lets any hosts report and any of those refill. It returns what goes wrong, or "".
func (f fleet) checkLoss() string {
	knowsAll := f.faults == 0 && slices.ContainsFunc(f.hosts[:], func(h host) bool { return h.facts.follows != 0 || h.facts.followed })
	if !knowsAll && f.counts == 0 {
		return ""
	}
	if f.etcd.phase != refilling {
		f.lose()
	}
	for n := range f.hosts {
		f.round(n)
	}
	for _, from := range subsets {
		for _, by := range from {
			if f.hosts[by].backup.era == 0 {
				continue
			}
			if values := f.putBack(by, from); values != f.acknowledged && !f.isTheCaseThatRemains(by, from) && f.isComplete(by, from) {
				return fmt.Sprintf("a wrong thaw: after a loss hosts %v report and host %d puts back %v, though %v were handed out", from, by, values, f.acknowledged)
			}
		}
	}
	if knowsAll && !f.isComplete(f.refiller(), f.reporters()) {
		return "an operator is needed after a loss, though all is known"
	}
	return ""
}

func (f *fleet) reporters() (from []int) {
	for n, r := range f.reports {
		if r.identity != 0 {
			from = append(from, n)
		}
	}
	return from
}

// refiller returns -1 if there is none.
func (f *fleet) refiller() int {
	var reports []record.Report
	for _, n := range f.reporters() {
		backup := f.hosts[n].backup
		reports = append(reports, record.Report{Identity: string(f.reports[n].identity), Answers: []string{""}, Backup: backup.write(), Earlier: backup.history().Era.Earlier})
	}
	chosen := Refiller(reports, f.etcd.roster()).Identity
	return slices.IndexFunc(f.reports[:], func(r report) bool { return string(r.identity) == chosen })
}

// heal lets every host that is up report, and ends the refill if nothing is missing.
func (f *fleet) heal() {
	for n, h := range f.hosts {
		if h.up {
			f.round(n)
		}
	}
	if by, from := f.refiller(), f.reporters(); by >= 0 && f.isComplete(by, from) {
		values := f.putBack(by, from) // checkLoss has judged this very pass
		f.etcd.values, f.acknowledged, f.etcd.phase, f.reports = values, values, complete, [hosts]report{}
		f.write()
	}
}
