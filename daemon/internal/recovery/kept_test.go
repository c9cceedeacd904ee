package recovery

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"snowflaked/api"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

func valueKey(path string, before, now int) backup.Key {
	entry := func(value int) record.Entry {
		return record.Entry{Path: path, Value: fmt.Sprintf(`{"value":%d}`, value), Revision: 1, Puts: int64(min(value, 1))}
	}
	return backup.Key{Before: entry(before), Now: entry(now)}
}

func keysOf(failure error, keys ...backup.Key) func(func(backup.Key, error) bool) {
	return func(yield func(backup.Key, error) bool) {
		if !slices.ContainsFunc(keys, func(key backup.Key) bool { return !yield(key, nil) }) && failure != nil {
			yield(backup.Key{}, failure)
		}
	}
}

func TestNumbersAreTheBackupAndTheWritesInOrder(t *testing.T) {
	writes := map[string][]record.Written{}
	for path, value := range map[string]int64{"counters/a": 1, "counters/d": 50, "sequences/z": 700} {
		writes[path] = []record.Written{{Change: record.Change{Path: path, Value: value}, Write: record.Write{Revision: 1}}}
	}
	keys := keysOf(nil, valueKey("backups/x", 1, 2), valueKey("counters/b", 1, 3), valueKey("counters/c", 5, 0), valueKey("counters/d", 0, 40), valueKey("sequences/s", 100, 100))
	numbers, got := numbersOf(keys, record.History{}, writes), ""
	for change, err := range numbers.all {
		got += fmt.Sprint(change.Path, "=", change.Value, " ", err, "; ")
	}
	if got != "counters/a=1 <nil>; counters/b=3 <nil>; counters/d=50 <nil>; sequences/s=100 <nil>; sequences/z=700 <nil>; " {
		t.Error(got)
	}
	if !slices.Equal(numbers.busiest, []api.Gain{{Name: "d", By: 40}, {Name: "b", By: 2}}) || fmt.Sprint(numbers.sequences) != "map[s:100 z:700]" {
		t.Error(numbers.busiest, numbers.sequences)
	}
}

// A pass deletes what it is not told of, so it must not take a damaged backup for a short one.
func TestNumbersEndWithTheErrorOfADamagedBackup(t *testing.T) {
	var errs []error
	for _, err := range numbersOf(keysOf(frame.ErrDamaged, valueKey("counters/a", 1, 1), valueKey("counters/b", 1, 1)), record.History{}, nil).all {
		errs = append(errs, err)
	}
	if len(errs) != 2 || !errors.Is(errs[1], frame.ErrDamaged) {
		t.Error(errs)
	}
}

func TestThawWaitsForEveryHostThatMayStillReport(t *testing.T) {
	for name, c := range map[string]struct {
		holder, alive  string
		refilled, want bool
	}{
		"all heard":                   {"heard", "heard", true, true},
		"a slot of its earlier life":  {"earlier", "heard", true, true},
		"a slot of an unknown holder": {"unknown", "heard", true, false},
		"a live host is unheard":      {"heard", "unknown", true, false},
		"a pass is under way":         {"heard", "heard", false, false},
	} {
		fleet := record.Snapshot{Slots: []record.SlotView{{Lease: 1, Holder: record.Holder{Process: c.holder}}}}
		fleet.Cluster.Era.Frozen = &record.Frozen{Refilled: c.refilled}
		gathered := registry.Gathering{Reports: []record.Report{{Identity: "heard", Answers: []string{"earlier"}}}, Roster: record.Roster{Alive: map[string]record.Alive{c.alive: {}}}}
		if awaited := awaitedHosts(fleet, gathered, record.Refill{Heard: map[string]string{"heard": "host"}}); (len(awaited) == 0) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
