package journal

import (
	"maps"
	"slices"

	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/record"
)

// maxAttempts is what several outages leave. None ends by its age, as a write may reach etcd at any time.
const maxAttempts = 64

// attempts has the writes that take names back, and whose outcome is not known (tally's rule 14). It is by the serial number before each.
type attempts map[int64][]record.Change

// Attempt takes a write before it is sent. If that takes a name back, it returns once the next process will know.
// The caller then calls resolve if it has added the write, or knows that it was not applied.
func (j *Journal) Attempt(before, after []record.Counter) (resolve func()) {
	var changes []record.Change
	for i := range after {
		if after[i].Writes > 0 && tally.MayLower(&before[i], &after[i]) {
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
	noted := entry{Attempts: attempts{id: changes}}
	j.attempts.apply(noted.Attempts)
	j.pending, j.fileChanges = append(j.pending, update{frame: noted.frame}), j.fileChanges+len(changes)
}

func (a attempts) apply(news attempts) {
	for id, changes := range news {
		if a[id] = changes; changes == nil {
			delete(a, id)
		}
	}
	if len(a) > maxAttempts {
		delete(a, slices.Min(slices.Collect(maps.Keys(a))))
	}
}
