package journal

import (
	"maps"
	"time"

	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/record"
)

// attemptLasts is far longer than a write takes to reach etcd, and then a backup.
const attemptLasts = time.Minute

// attempt is a write that takes names back, and whose outcome is not known (tally's rule 14).
type attempt struct {
	changes []record.Change
	at      time.Time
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
		if a[id] = (attempt{changes, time.Now()}); changes == nil {
			delete(a, id)
		}
	}
}

// dropOld is for when a backup has just confirmed something, since an outage may last any time.
func (a attempts) dropOld() {
	maps.DeleteFunc(a, func(_ int64, one attempt) bool { return time.Since(one.at) > attemptLasts })
}

func (a attempts) changes() map[int64][]record.Change {
	all := map[int64][]record.Change{}
	for id, one := range a {
		all[id] = one.changes
	}
	return all
}
