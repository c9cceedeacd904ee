package statedir

import (
	"os"
	"reflect"
	"slices"
	"testing"
)

func TestATickKeepsTheTailAndACrashLosesNoneOfIt(t *testing.T) {
	m := newMachine(t)
	state, seen := m.start(), Seen{Era: "era", Revision: 9, Writes: []byte(`["short"]`)}
	state.RecordSeen(Seen{Era: "era", Revision: 7, Writes: []byte(`["longer than the one that follows"]`)})
	state.RecordSeen(seen)
	state.RecordJournal(5, false)
	m.issue(state)
	if state = m.start(); !reflect.DeepEqual(state.Seen(), seen) || state.Journal() != 5 || state.LastIssuedMs() != issuedMs {
		t.Errorf("got %+v, %d and %d", state.Seen(), state.Journal(), state.LastIssuedMs())
	}
}

func TestWithoutAWholeTailTheFlushedWritesOfTheSameEraStand(t *testing.T) {
	const flushed = `["flushed"]`
	otherRun := liveRecord{Run: "an earlier one", Seen: Seen{Writes: []byte(`["stale"]`)}, Journal: 9}
	for name, spoil := range map[string]func([]byte) []byte{
		"missing":   func(live []byte) []byte { return live[:liveHeadSize] },
		"cut short": func(live []byte) []byte { return live[:len(live)-1] },
		"changed":   func(live []byte) []byte { return slices.Concat(live[:len(live)-6], []byte{'x'}, live[len(live)-5:]) },
		"another run's": func(live []byte) []byte {
			return slices.Concat(live[:liveHeadSize], otherRun.appendTail(otherRun.appendHead(nil))[liveHeadSize:])
		},
	} {
		for era, want := range map[string]string{"first": flushed, "second": ""} {
			m := newMachine(t)
			state := m.start()
			state.RecordSeen(Seen{Era: "first", Revision: 7, Writes: []byte(flushed)})
			must(t, state.Flush())
			state.RecordSeen(Seen{Era: era, Revision: 8, Writes: []byte(`["unsaved"]`)})
			m.issue(state)
			path := m.liveFile(state.record.Directory)
			live, err := os.ReadFile(path)
			must(t, err)
			must(t, os.WriteFile(path, spoil(live), 0o600))
			state = m.start()
			if got := state.Seen(); string(got.Writes) != want || got.Revision != 8 || state.Journal() != 0 || state.LastIssuedMs() != issuedMs {
				t.Errorf("%s, in the %s era: got %+v, %d and %d", name, era, got, state.Journal(), state.LastIssuedMs())
			}
		}
	}
}

func FuzzDecodeLive(f *testing.F) {
	live := liveRecord{Run: "run", Seen: Seen{Writes: []byte(`[]`)}}
	f.Add(live.appendTail(live.appendHead(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got := decodeLive(data); !got.whole && (got.Journal != 0 || got.Seen.Writes != nil) {
			t.Errorf("got %+v", got)
		}
	})
}
