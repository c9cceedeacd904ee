package statedir

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"snowflaked/clockguard"
)

const issuedMs = 1_700_000_000_000

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is a real state directory and memory directory, with a boot and a clock that the test sets.
type machine struct {
	*Dir
	t            *testing.T
	path, memory string
	boot         string
	now          clockguard.Reading
	full         bool
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, path: t.TempDir(), memory: t.TempDir(), now: clockguard.Reading{WallNs: issuedMs * 1e6, Mono: time.Hour}}
	t.Cleanup(m.kill)
	return m
}

func (m *machine) Boot() string { return m.boot }

func (m *machine) Replace(content func(FileID) []byte) error {
	if m.full {
		return errors.New("no space left on device")
	}
	return m.Dir.Replace(content)
}

type machineClock struct{ *machine }

func (c machineClock) Read() clockguard.Reading { return c.now }

func (m *machine) pass(d time.Duration) {
	m.now.WallNs, m.now.Mono = m.now.WallNs+int64(d), m.now.Mono+d
}

func (m *machine) kill() {
	if m.Dir != nil {
		_ = m.Close()
		m.Dir = nil
	}
}

func (m *machine) load() (*State, error) {
	m.t.Helper()
	m.kill()
	var err error
	m.Dir, err = OpenDir(m.path, m.memory)
	must(m.t, err)
	return Load(m, machineClock{m})
}

// start ends the last process as a crash would, and begins another that is ready for IDs.
func (m *machine) start() *State {
	m.t.Helper()
	state, err := m.load()
	must(m.t, err)
	state.FollowClock(m.now, true)
	must(m.t, state.Begin(state.Memo()))
	return state
}

func (m *machine) issue(state *State) {
	m.t.Helper()
	must(m.t, state.RecordIssued(m.now.WallMs(), m.now))
}

func (m *machine) stateFile() string { return filepath.Join(m.path, stateName) }

func (m *machine) liveFile(directory string) string {
	return filepath.Join(m.memory, fmt.Sprint("snowflaked-", os.Geteuid()), directory)
}

func (m *machine) read() []byte {
	data, err := os.ReadFile(m.stateFile())
	must(m.t, err)
	return data
}

func (m *machine) pour(data []byte) { must(m.t, os.WriteFile(m.stateFile(), data, 0o600)) }

func TestACrashKeepsTheExactTimeAndWhatEtcdAcknowledged(t *testing.T) {
	m := newMachine(t)
	state, seen := m.start(), Seen{Era: "era", Revision: 7, LogIndex: 9, ReserveMs: 11, Writes: []byte(`["a write"]`)}
	m.issue(state)
	state.RecordSeen(seen)
	m.pass(time.Minute)
	for range 3 {
		state = m.start()
		if want := (Origin{SameBoot: true, SameDevice: true, Witnessed: true}); state.Origin() != want || state.LastIssuedMs() != issuedMs || !reflect.DeepEqual(state.Seen(), seen) {
			t.Fatalf("got %+v, %d, %+v", state.Origin(), state.LastIssuedMs(), state.Seen())
		}
	}
}

func TestWithoutTheLiveRecordTheTimeIsBoundedByTheOldClock(t *testing.T) {
	m := newMachine(t)
	state := m.start()
	m.pass(time.Minute)
	m.issue(state) // never flushed
	m.now.WallNs -= int64(time.Hour)
	m.memory = t.TempDir()
	if state = m.start(); state.Origin().Witnessed || state.LastIssuedMs() != issuedMs+60_008 {
		t.Errorf("got %+v, %d", state.Origin(), state.LastIssuedMs())
	}
}

func TestALiveRecordThatMissedAProcessIsNoWitness(t *testing.T) {
	m := newMachine(t)
	m.start()
	first := m.memory
	m.memory = ""
	state := m.start()
	m.pass(time.Minute)
	m.issue(state)
	m.memory = first
	if state = m.start(); state.Origin().Witnessed || state.LastIssuedMs() < m.now.WallMs() {
		t.Errorf("got %+v, %d", state.Origin(), state.LastIssuedMs())
	}
}

func TestAPowerCutAddsTheMarginAndACleanStopDoesNot(t *testing.T) {
	for stopped, want := range map[bool]int64{false: issuedMs + 2000, true: issuedMs} {
		m := newMachine(t)
		state := m.start()
		if m.issue(state); stopped {
			state.Stop()
		}
		must(t, state.Flush())
		m.boot, m.memory = "next", t.TempDir()
		if state = m.start(); state.Origin() != (Origin{SameDevice: true, Stopped: stopped}) || state.LastIssuedMs() != want {
			t.Errorf("got %+v, %d", state.Origin(), state.LastIssuedMs())
		}
	}
}

func TestCopiesAndRollbacksShowThemselvesAndNothingElseDoes(t *testing.T) {
	for name, c := range map[string]struct {
		change             func(m *machine, backup []byte, link string)
		copied, rolledBack bool
	}{
		"a copy": {copied: true, change: func(m *machine, _ []byte, _ string) {
			data := m.read()
			m.path = m.t.TempDir()
			m.pour(data)
		}},
		"deleted and put back": {copied: true, change: func(m *machine, _ []byte, _ string) {
			data := m.read()
			must(m.t, os.Remove(m.stateFile()))
			m.pour(data)
		}},
		"a backup poured in, with no live record": {copied: true, change: func(m *machine, backup []byte, _ string) {
			m.memory = ""
			m.pour(backup)
		}},
		"the very file put back, as by a snapshot": {rolledBack: true, change: func(m *machine, _ []byte, link string) {
			must(m.t, os.Rename(link, m.stateFile()))
		}},
		"new owner, mode and times": {change: func(m *machine, _ []byte, _ string) {
			must(m.t, errors.Join(os.Chown(m.stateFile(), os.Getuid(), os.Getgid()), os.Chmod(m.stateFile(), 0o660), os.Chtimes(m.stateFile(), time.Now(), time.Now())))
		}},
		"moved": {change: func(m *machine, _ []byte, _ string) {
			moved := filepath.Join(m.t.TempDir(), "moved")
			must(m.t, os.Rename(m.path, moved))
			m.path = moved
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			state := m.start()
			backup, link := m.read(), filepath.Join(t.TempDir(), "link")
			must(t, os.Link(m.stateFile(), link))
			state.Update(func(memo *Memo) { memo.Counting = true })
			must(t, state.Flush())
			time.Sleep(20 * time.Millisecond) // birth times are coarse
			m.kill()
			c.change(m, backup, link)
			state = m.start()
			if got := state.Origin(); got.Copied != c.copied || got.RolledBack != c.rolledBack || got.IsOriginal() == (c.copied || c.rolledBack) {
				t.Errorf("got %+v", got)
			}
			if got := m.start().Origin(); got.Copied || got.RolledBack {
				t.Errorf("the next start got %+v", got)
			}
		})
	}
}

func TestAFullDiskIsWrittenInPlaceAndATornWriteLeavesOneRecord(t *testing.T) {
	m := newMachine(t)
	state := m.start()
	before := m.read()
	m.full = true
	m.issue(state)
	must(t, state.Flush())
	after := m.read()
	for torn := range len(after) + 1 {
		got, _, err := decodeState(append(after[:torn:torn], before[torn:]...))
		if whole := torn > bytes.IndexByte(after, '\n'); err != nil || whole && got.LastIssuedMs != issuedMs {
			t.Fatalf("torn at %d: %d, %v", torn, got.LastIssuedMs, err)
		}
	}
	m.pour(after[:pageSize])
	if state = m.start(); !state.Origin().Damaged || !state.Origin().Witnessed {
		t.Errorf("got %+v", state.Origin())
	}
}

func TestAnUnreadableFileStopsTheStartUntilRecover(t *testing.T) {
	m := newMachine(t)
	m.start()
	m.pour([]byte("rubbish"))
	if _, err := m.load(); err == nil || !strings.Contains(err.Error(), "snowflaked recover --state-dir "+m.path) {
		t.Fatalf("got %v", err)
	}
	_, err := Recover(m)
	must(t, err)
	m.start()
}

func TestRecoverDropsTheTimeAndHidesNoCopy(t *testing.T) {
	for _, copied := range []bool{false, true} {
		m := newMachine(t)
		state := m.start()
		m.issue(state)
		must(t, state.Flush())
		if data := m.read(); copied {
			m.path = t.TempDir()
			m.pour(data)
		}
		_, err := m.load()
		must(t, err)
		lastMs, err := Recover(m)
		must(t, err)
		state = m.start()
		if got := state.Origin(); lastMs != issuedMs || state.LastIssuedMs() != 0 || !got.Recovered || got.Copied != copied || !state.Memo().MayMove {
			t.Errorf("got %d, then %d and %+v", lastMs, state.LastIssuedMs(), got)
		}
	}
}

func withChecksums(text string) []byte {
	page := fmt.Appendf(nil, "%-4095s\n", fmt.Sprint(text, " ", crc32.Checksum([]byte(text), castagnoli)))
	return append(page, page...)
}

func TestANewerFormatIsNeitherUsedNorRecovered(t *testing.T) {
	m := newMachine(t)
	m.pour(withChecksums(`{"format":4,"last_issued_ms":"other"}`))
	_, loadErr := m.load()
	if _, recoverErr := Recover(m); !errors.Is(loadErr, errNewerFormat) || !errors.Is(recoverErr, errNewerFormat) {
		t.Errorf("got %v and %v", loadErr, recoverErr)
	}
}

func TestASecondProcessIsLockedOut(t *testing.T) {
	m := newMachine(t)
	m.start()
	if _, err := OpenDir(m.path, ""); !errors.Is(err, ErrLocked) {
		t.Errorf("got %v", err)
	}
}

func TestLiveRecordsDoNotPileUp(t *testing.T) {
	running := newMachine(t)
	running.start()
	folder := running.liveFile("")
	time.Sleep(20 * time.Millisecond) // so that the running daemon's is the oldest
	for n := range 1000 {
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(n)), nil, 0o600))
	}
	another := newMachine(t)
	another.memory = running.memory
	another.start()
	if left, _ := os.ReadDir(folder); len(left) != maxUnusedLive+2 || !running.start().Origin().Witnessed {
		t.Errorf("%d records are left, or a running daemon's was removed", len(left))
	}
}

func TestAFolderThatOthersCouldWriteIsNotUsed(t *testing.T) {
	for name, plant := range map[string]func(string) error{
		"a link":       func(folder string) error { return os.Symlink(t.TempDir(), folder) },
		"open to all":  func(folder string) error { return errors.Join(os.Mkdir(folder, 0o700), os.Chmod(folder, 0o777)) },
		"another user": func(folder string) error { return errors.Join(os.Mkdir(folder, 0o700), os.Chown(folder, 12345, 12345)) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			if err := plant(m.liveFile("")); errors.Is(err, os.ErrPermission) {
				t.Skip("only root can give a folder away")
			}
			if err := m.start().NoLive(); err == nil || !strings.Contains(err.Error(), "not this user's own") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func FuzzDecodeState(f *testing.F) {
	f.Add(record{LastIssuedMs: issuedMs}.encodeInto(FileID{}))
	f.Add(withChecksums(`{"format":1,"last_issued_ms":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, copies, err := decodeState(data); (err == nil) != (copies > 0) || got.LastIssuedMs < 0 {
			t.Errorf("got %+v, %d, %v", got, copies, err)
		}
	})
}
