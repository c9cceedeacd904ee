// Package journal keeps a host's last write of each name until a backup has confirmed it,
// and all else that the host must report after a loss.
//
// It is written to the state directory before a reply leaves, but never flushed to the disk while the daemon runs.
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
	// crowdedNames is from where a host asks sooner whether a backup has confirmed them.
	crowdedNames = 20_000
)

// facts is what the journal holds beside the writes.
type facts struct {
	tally.Facts
	// Closed is set by a clean stop, which flushes the file.
	Closed bool `json:"closed,omitempty"`
}

// name includes the era, since an import after a loss must not replace a write that has yet to be put back.
type name struct{ era, path string }

// Journal is safe for concurrent use.
type Journal struct {
	file     statedir.File
	state    *statedir.State
	identity func() string

	mu      sync.Mutex
	facts   facts
	writes  map[name]record.Written
	dropped record.Write // the last confirmation that writes were dropped for
	queue
}

// Add takes an update's results before they are handed out. It returns false if the write was made under
// an identity that the process no longer has: it may already have reported that it knows no more.
func (j *Journal) Add(updated counters.Updated) (kept, crowded bool) {
	j.mu.Lock()
	if updated.Write.Identity() != j.identity() {
		j.mu.Unlock()
		return false, false
	}
	var added []record.Written
	for i := range updated.Counters {
		if after := &updated.Counters[i]; after.Writes > 0 {
			key := name{updated.Write.Era, after.Path()}
			j.writes[key] = tally.ChangeOf(&updated.Before[i], after, updated.Write, j.writes[key])
			added = append(added, j.writes[key])
		}
	}
	if len(j.writes) > MaxNames {
		j.facts.Needs, j.facts.Forgot = tally.Later(j.facts.Needs, record.Write{Era: updated.Write.Era, Revision: j.lastRevision(updated.Write.Era)}), true
		j.writes, j.rewrite = map[name]record.Written{}, true
	}
	crowded = len(j.writes) > crowdedNames
	j.storeAndUnlock(entry{Writes: added})
	return true, crowded
}

func (j *Journal) lastRevision(era string) (revision int64) {
	for _, written := range j.writes {
		if written.Write.Era == era {
			revision = max(revision, written.Write.Revision)
		}
	}
	return revision
}

// change edits the facts, and has them stored without waiting for that.
func (j *Journal) change(edit func(*facts)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	old := j.facts
	edit(&j.facts)
	now := j.facts
	if !reflect.DeepEqual(old, now) || j.rewrite {
		j.enqueue(entry{Facts: &now})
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
	if write.Identity() == j.identity() {
		j.facts.Needs = tally.Later(j.facts.Needs, write)
	}
	j.storeAndUnlock(entry{Facts: new(j.facts)})
}

// dropUpTo drops the writes up to a confirmed one, and those of earlier eras.
func (j *Journal) dropUpTo(confirmed record.Write) {
	if confirmed == j.dropped {
		return
	}
	j.dropped = confirmed
	maps.DeleteFunc(j.writes, func(_ name, w record.Written) bool {
		return w.Write.Era != confirmed.Era || w.Write.Revision <= confirmed.Revision
	})
}

// NoteEtcdAway is called when etcd does not answer.
func (j *Journal) NoteEtcdAway() { j.change((*facts).NoteEtcdAway) }

// Disown stops answering for the identities so far, as a twin shares them.
func (j *Journal) Disown() { j.change(func(f *facts) { f.Answers = nil }) }

// Reset forgets everything, as the host enters another cluster.
func (j *Journal) Reset() {
	j.change(func(f *facts) { *f, j.writes, j.rewrite = facts{}, map[name]record.Written{}, true })
}

// Settled returns the latest era in which etcd is known to have all that the host knew from earlier ones.
func (j *Journal) Settled() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.facts.Settled
}

// Settle records that.
func (j *Journal) Settle(era string) { j.change(func(f *facts) { f.Settled = era }) }

// Report returns the journal's part of a report, and the writes that go with it: those from before an era.
func (j *Journal) Report(era string) (record.Report, []record.Written) {
	j.mu.Lock()
	defer j.mu.Unlock()
	writes := slices.DeleteFunc(slices.Collect(maps.Values(j.writes)), func(w record.Written) bool { return w.Write.Era == era })
	return j.facts.Report(), writes
}
