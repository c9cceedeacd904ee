package statedir

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"snowflaked/api"
)

// testdata/format2 is the state file and the live record of a member of format 2 that was killed.
// The live record has one more ID and one more revision than the state file.
const (
	format2Directory = "DYJBOJIHVFDOXUP74QDEYD2RGY"
	format2Boot      = "96e8f3e4-2879-47bd-99a8-72747cbb8e91"
	format2FlushedMs = 1798898685905
	format2LiveMs    = 1798898687146
)

var format2File = FileID{Device: 65024, Inode: 10422038, BirthNs: 1798898686402565466}

// asWritten gives the fixture the identity of the file that it was written into.
type asWritten struct{ *machine }

func (d asWritten) Read() ([]byte, FileID, error) {
	data, _, err := d.machine.Read()
	return data, format2File, err
}

func withFormat2(t *testing.T) *machine {
	m := newMachine(t)
	m.boot = format2Boot
	for from, to := range map[string]string{"state": m.stateFile(), "live": m.liveFile(format2Directory)} {
		data, err := os.ReadFile(filepath.Join("testdata/format2", from))
		must(t, err)
		must(t, os.MkdirAll(filepath.Dir(to), 0o700))
		must(t, os.WriteFile(to, data, 0o600))
	}
	return m
}

func checkFormat2Memo(t *testing.T, memo Memo) {
	t.Helper()
	home := Home{ClusterID: "113476ae673e06ea3b5ebe1235b0eede", Where: "etcd at http://127.0.0.1:23971 under /snowflaked/"}
	claim := []byte(`"token":"9e2412643192796705439e36fa808160","floor_ms":1288834974657,"ceiling_ms":1798899282851`)
	if memo.Home != home || memo.Layout != api.DefaultLayout() || fmt.Sprint(memo.Slots) != "[29/6]" || !bytes.Contains(memo.Claims, claim) {
		t.Errorf("got %+v", memo)
	}
}

func TestFormatTwoOpensWholeWithItsLiveRecord(t *testing.T) {
	m := withFormat2(t)
	var err error
	m.Dir, err = OpenDir(m.path, m.memory)
	must(t, err)
	upgraded, err := Load(asWritten{m}, machineClock{m})
	must(t, err)
	must(t, upgraded.Begin(upgraded.Memo()))
	seen := Seen{Era: "WLEB6PUDSRTGTN7UP7UQGS5OKG", Revision: 13, LogIndex: 16, ReserveMs: 600_000}
	for _, state := range []*State{upgraded, m.start()} {
		if want := (Origin{SameBoot: true, SameDevice: true, Witnessed: true}); state.Origin() != want {
			t.Errorf("got %+v", state.Origin())
		}
		if state.LastIssuedMs() != format2LiveMs || !reflect.DeepEqual(state.Seen(), seen) {
			t.Errorf("got %d and %+v", state.LastIssuedMs(), state.Seen())
		}
		checkFormat2Memo(t, state.Memo())
	}
}

func TestACopyOfFormatTwoOpensWholeAndIsKnownForOne(t *testing.T) {
	m := withFormat2(t)
	m.boot = "another"
	state := m.start()
	if !state.Origin().Copied || state.LastIssuedMs() != format2FlushedMs+2000 || state.Seen().Revision != 12 {
		t.Errorf("got %+v, %d and %+v", state.Origin(), state.LastIssuedMs(), state.Seen())
	}
	checkFormat2Memo(t, state.Memo())
}

func TestTheIdentityOfFormatTwoIsAnEarlierOne(t *testing.T) {
	m := newMachine(t)
	m.pour(withChecksums(`{"format":2,"memo":{"process":"old"}}`))
	if got := m.start().Memo().Identities; !slices.Equal(got, []string{"old"}) {
		t.Errorf("got %q", got)
	}
}
