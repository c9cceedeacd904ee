// Package journal keeps a host's last write of each name until a backup has confirmed it,
// and all else that the host must report after a loss.
//
// It is written to the state directory before a reply leaves, but Add waits for no flush.
// So it survives a stop and a crash, and not a power cut.
package journal

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

const (
	// MaxNames is the cap past which a host forgets its unconfirmed writes.
	MaxNames = 250_000
	// crowdedChanges is from where a host asks sooner whether a backup has confirmed them.
	crowdedChanges = 20_000
)

// facts is what the journal holds beside the writes.
type facts struct {
	tally.Facts
	// Counted is the first update of the last process that made any.
	Counted record.Write `json:"counted,omitzero"`
	// Closed is set by a clean stop, which flushes the file.
	Closed bool `json:"closed,omitempty"`
}

// Lapse is a time in which the file takes no writes. The zero one is none.
type Lapse struct {
	Identity string
	// Updates is more than the file can show before it has every write of that time.
	Updates int64
}

// Journal is safe for concurrent use.
type Journal struct {
	file     statedir.File
	state    *statedir.State
	identity func() string

	mu        sync.Mutex
	facts     facts
	updates   updates
	attempts  attempts
	compactAt int
	// counts has the number of each identity's updates.
	counts  map[string]int64
	lapse   Lapse
	dropped record.Write // the last confirmation that writes were dropped for
	queue
}

// Added is what the caller of Add must see to (tally's rule 11).
type Added struct {
	// Updates is for the process's receipts to show from now on.
	Updates int64
	// Lapse is set if the file lacks the write. Its results must then wait until a backup has a receipt that shows the lapse.
	Lapse   Lapse
	Crowded bool
}

// Add takes an update's results before they are handed out. It returns false if the write was made under
// an identity that the process no longer has: it may already have reported that it knows no more.
func (j *Journal) Add(updated counters.Updated) (added Added, kept bool) {
	next, identity := updateOf(updated), updated.Write.Identity()
	next.frame() // here, so that updates are encoded side by side
	j.mu.Lock()
	defer j.mu.Unlock()
	if identity != j.identity() {
		return added, false
	}
	j.updates.add(next)
	j.pending, j.fileChanges = append(j.pending, next), j.fileChanges+len(next.changes)
	if j.counts[identity]++; j.facts.Counted.Identity() != identity {
		j.facts.Counted, j.newFacts = next.write, true
	}
	if j.updates.changes > j.compactAt {
		j.compact(next.write.Era)
	}
	added = Added{Updates: j.counts[identity], Crowded: j.updates.changes > crowdedChanges}
	if inFile := j.store(); !inFile {
		if j.lapse.Identity != identity {
			j.counts[identity]++
			j.lapse = Lapse{identity, j.counts[identity]}
			j.enqueue() // the next write that succeeds ends it
		}
		added.Updates, added.Lapse = max(added.Updates, j.lapse.Updates), j.lapse
	}
	return added, true
}

// compact forgets all writes if they are of too many names.
func (j *Journal) compact(era string) {
	if j.updates.compact(); j.updates.changes > MaxNames {
		j.facts.Needs, j.facts.Forgot = tally.Later(j.facts.Needs, record.Write{Era: era, Revision: j.updates.last(era).Revision}), true
		j.updates, j.rewrite = updates{}, true
	}
	j.compactAt = 2*j.updates.changes + leastOutdated
}

// change edits the facts, and has them stored without waiting for that.
func (j *Journal) change(edit func(*facts)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	old := j.facts
	edit(&j.facts)
	if !reflect.DeepEqual(old, j.facts) || j.rewrite {
		j.newFacts = true
		j.enqueue()
	}
}

// Observe takes each examined view. It drops the writes that a backup has confirmed.
func (j *Journal) Observe(view record.ClusterView) {
	j.change(func(f *facts) {
		if confirmed := f.Observe(view); confirmed.Revision != 0 {
			j.dropUpTo(confirmed)
		}
	})
}

// Need records that a backup must have a write of this process's to be of use. It returns once the next process will know.
func (j *Journal) Need(write record.Write) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if write.Identity() == j.identity() {
		j.facts.Needs = tally.Later(j.facts.Needs, write)
	}
	j.newFacts = true
	j.store()
}

// dropUpTo drops the writes up to a confirmed one, and those of earlier eras.
func (j *Journal) dropUpTo(confirmed record.Write) {
	if confirmed == j.dropped {
		return
	}
	j.dropped = confirmed
	j.updates.drop(func(w record.Write) bool { return w.Era != confirmed.Era || w.Revision <= confirmed.Revision })
}

// Hear takes the last outcome and the reports of an era's refill, and how far the host's backup has got.
func (j *Journal) Hear(era string, refill record.Refill, reports []record.Report, own record.History) {
	j.change(func(f *facts) {
		f.HearOutcome(era, refill)
		f.HearReports(reports, own)
	})
}

// NoteEtcdAway is called when etcd does not answer.
func (j *Journal) NoteEtcdAway() { j.change((*facts).NoteEtcdAway) }

// Disown stops answering for the identities so far, as a twin shares them.
func (j *Journal) Disown() { j.change(func(f *facts) { f.Answers = nil }) }

// Reset forgets everything, as the host enters another cluster.
func (j *Journal) Reset() {
	j.change(func(f *facts) { *f, j.updates, j.attempts, j.rewrite = facts{}, updates{}, attempts{}, true })
}

// Settled returns the last write that was given to Settle.
func (j *Journal) Settled() record.Write {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.facts.Settled
}

// Counted returns an update of the host's last process that made any, or the zero write.
func (j *Journal) Counted() record.Write {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.facts.Counted
}

// Settle records that from a write on, etcd has all that the host knew from earlier eras.
// That is flushed, or after a power cut the host would put it back again, over later writes.
func (j *Journal) Settle(from record.Write) {
	j.change(func(f *facts) {
		if f.Settled.Era != "" {
			j.rewrite, j.flush = true, true
		}
		f.Settled = from
	})
}

// Report returns the journal's part of a report, and the writes that go with it: those from before an era.
func (j *Journal) Report(era string) (report record.Report, writes []record.Written) {
	j.mu.Lock()
	defer j.mu.Unlock()
	last := j.updates
	last.compact()
	for _, one := range last.list {
		for n := 0; n < len(one.changes) && one.write.Era != era; n++ {
			writes = append(writes, record.Written{Change: one.changes[n], Write: one.write})
		}
	}
	for _, changes := range j.attempts {
		for _, change := range changes {
			writes = append(writes, record.Written{Change: change})
		}
	}
	report = j.facts.Report()
	report.Updates = j.answeredCounts()
	return report, writes
}

// Writes returns the unconfirmed updates of an era. They include those that Report leaves out as outdated.
func (j *Journal) Writes(era string) (writes []record.Write) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, one := range j.updates.list {
		if one.write.Era == era {
			writes = append(writes, one.write)
		}
	}
	return writes
}

func (j *Journal) answeredCounts() map[string]int64 {
	maps.DeleteFunc(j.counts, func(identity string, _ int64) bool {
		return identity != j.facts.Counted.Identity() && !slices.Contains(j.facts.Answers, identity)
	})
	return maps.Clone(j.counts)
}
