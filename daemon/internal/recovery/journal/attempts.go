package journal

import (
	"time"

	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/record"
)

// attemptLasts is far longer than a write takes to reach etcd.
const attemptLasts = time.Minute

// attempt is a write that takes names back, and whose outcome is not known (tally's rule 14).
type attempt struct {
	changes []record.Change
	at      time.Time
	// before is a revision that it cannot have come after, once it is old.
	before record.Write
}

// attempts is by the serial number before each.
type attempts map[int64]attempt

// Attempt takes a write before it is sent. If that takes a name back, it returns once the next process will know.
// The caller then calls resolve if it has added the write, or knows that it was not applied.
func (j *Journal) Attempt(before, after []record.Counter) (resolve func()) {
	var changes []record.Change
	for i := range after {
		if after[i].Writes > 0 && tally.Lowers(&before[i], &after[i]) {
			changes = append(changes, tally.ChangeOf(&before[i], &after[i], 0))
		}
	}
	if changes == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	id := j.serial
	j.noteAttempt(id, changes)
	j.store()
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.noteAttempt(id, nil) // it goes with the next write of the file
	}
}

func (j *Journal) noteAttempt(id int64, changes []record.Change) {
	noted := entry{Attempts: map[int64][]record.Change{id: changes}}
	j.attempts.apply(noted)
	j.pending, j.fileChanges = append(j.pending, update{frame: noted.frame}), j.fileChanges+len(changes)
}

func (a attempts) apply(e entry) {
	for id, changes := range e.Attempts {
		if a[id] = (attempt{changes: changes, at: time.Now()}); changes == nil {
			delete(a, id)
		}
	}
}

// dropConfirmed removes those that a backup has, if they were applied.
func (a attempts) dropConfirmed(view record.ClusterView, confirmed record.Write) {
	for id, one := range a {
		if one.before.Era != view.Era.ID && time.Since(one.at) > attemptLasts {
			one.before = record.Write{Era: view.Era.ID, Revision: view.Revision}
		}
		if a[id] = one; one.before.Era == confirmed.Era && one.before.Revision <= confirmed.Revision {
			delete(a, id)
		}
	}
}

func (a attempts) changes() map[int64][]record.Change {
	all := map[int64][]record.Change{}
	for id, one := range a {
		all[id] = one.changes
	}
	return all
}
