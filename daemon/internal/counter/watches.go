package counter

import "snowflaked/registry/record"

const (
	missingVersion = 0
	// brokenWatch is a version that no counter has.
	brokenWatch = -1
)

// Watches holds the versions that counters must still have, or a job is aborted.
type Watches struct {
	// Era is that of the oldest version. Versions repeat from one era to the next.
	Era      string
	Versions map[string]int64
	// everyEra is set if the only versions are those of RequireMissing.
	everyEra bool
}

// RequireMissing aborts the job if the counter exists. It returns false, and does nothing, for one that is watched.
func (w *Watches) RequireMissing(name string) bool {
	if _, watched := w.Versions[name]; watched {
		return false
	}
	if len(w.Versions) == 0 {
		w.Versions, w.everyEra = map[string]int64{}, true
	}
	w.Versions[name] = missingVersion
	return true
}

// NoteReads breaks the watch of a counter that was missing, if one of the operations has found it.
// A deleted counter leaves no version behind, so etcd could not show that this read is out of date.
func (w *Watches) NoteReads(ops []Op) {
	for i := range ops {
		op := &ops[i]
		version, watched := w.Versions[op.Key.Name]
		if watched && version == missingVersion && op.Key.Space == record.Counters && op.Result.Existed {
			w.Versions[op.Key.Name] = brokenWatch
		}
	}
}
