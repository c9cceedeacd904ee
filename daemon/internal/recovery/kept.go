package recovery

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"snowflaked/api"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// maxBusiest is how many names an operator is shown to choose a skip by.
const maxBusiest = 5

// kept is all that a backup holds but its numbers, which may not fit in memory.
type kept struct {
	record.Contents
	floors, history []record.Entry // of slots and of refills
}

func isNumber(path string) bool {
	return strings.HasPrefix(path, record.CountersFolder) || strings.HasPrefix(path, record.SequencesFolder)
}

func readKept(from *backup.Backup) (*kept, error) {
	var entries []record.Entry
	for key, err := range from.Keys() {
		if err != nil {
			return nil, err
		}
		if key.Now.Puts > 0 && !isNumber(key.Now.Path) {
			entries = append(entries, key.Now)
		}
	}
	in := func(folder string) []record.Entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e record.Entry) bool { return !strings.HasPrefix(e.Path, folder) })
	}
	k := &kept{Contents: registry.ContentsOf(from.Position().Write.Revision, in), floors: in(record.FloorsFolder), history: slices.Concat(in(record.HistoryFolder), in(record.PastFolder), in(record.SkipsFolder))}
	k.Last, k.At = from.Position().Write, from.Position().At
	return k, nil
}

var noKeys iter.Seq2[backup.Key, error] = func(func(backup.Key, error) bool) {}

// numbers is the counters and sequences of a backup, brought up to date with the hosts' writes.
type numbers struct {
	keys    iter.Seq2[backup.Key, error]
	history record.History
	writes  map[string][]record.Written
	// These are known once all has ended. sequences has the value of each, by name.
	busiest   []api.Gain
	sequences map[string]int64
}

func numbersOf(keys iter.Seq2[backup.Key, error], history record.History, writes map[string][]record.Written) *numbers {
	return &numbers{keys: keys, history: history, writes: writes, busiest: []api.Gain{}, sequences: map[string]int64{}}
}

// all yields each name in order. An error is the last thing that it yields.
func (n *numbers) all(yield func(record.Change, error) bool) {
	written := slices.Sorted(maps.Keys(n.writes))
	merged := func(kept record.Change) bool {
		if len(written) > 0 && written[0] == kept.Path {
			written = written[1:]
		}
		known := tally.Merge(kept, n.history, n.writes[kept.Path])
		if strings.HasPrefix(known.Path, record.SequencesFolder) {
			key, _ := record.ParsePath(known.Path)
			n.sequences[key.Name] = known.Value
		}
		return yield(known, nil)
	}
	for kept, err := range n.inBackup {
		if err != nil {
			yield(kept, err)
			return
		}
		for len(written) > 0 && written[0] < kept.Path {
			if !merged(record.Change{Path: written[0], Deleted: true}) {
				return
			}
		}
		if !merged(kept) {
			return
		}
	}
	for len(written) > 0 && merged(record.Change{Path: written[0], Deleted: true}) {
	}
}

// inBackup yields the backup's counters, each from its record and its parts.
func (n *numbers) inBackup(yield func(record.Change, error) bool) {
	var path string
	var now, before []record.Entry
	flush := func() bool {
		key, valid := record.ParsePath(path)
		counter := counters.Of(key, now)
		if !valid || !counter.Exists || counter.Unreadable {
			return true
		}
		if !slices.Equal(now, before) {
			n.noteGain(api.Gain{Name: key.Name, Sequence: key.Space == record.Sequences, By: counter.Value - counters.Of(key, before).Value})
		}
		return yield(record.Change{Path: path, Value: counter.Value, ExpiresMs: counter.ExpiresMs}, nil)
	}
	for key, err := range n.keys {
		if err != nil {
			yield(record.Change{}, err)
			return
		}
		if !isNumber(key.Now.Path) {
			continue
		}
		if next := registry.RecordPath(key.Now.Path); next != path {
			if !flush() {
				return
			}
			path, now, before = next, now[:0], before[:0]
		}
		if key.Now.Puts > 0 {
			now = append(now, key.Now)
		}
		if key.Before.Puts > 0 {
			before = append(before, key.Before)
		}
	}
	flush()
}

func (n *numbers) noteGain(gain api.Gain) {
	if gain.By > 0 {
		n.busiest = append(n.busiest, gain)
		slices.SortStableFunc(n.busiest, func(a, b api.Gain) int { return cmp.Compare(b.By, a.By) })
		n.busiest = n.busiest[:min(len(n.busiest), maxBusiest)]
	}
}
