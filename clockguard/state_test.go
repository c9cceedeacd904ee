package clockguard

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

const issuedMs = 1_700_000_000_000

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return data
}

func write(t *testing.T, dir, name string, data []byte) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
}

// steadyDisk stamps each record with the time that the file system will give its write,
// however long a busy machine takes between the two.
type steadyDisk struct {
	*Dir
	boot string
}

func (d steadyDisk) Boot() string { return d.boot }

func (d steadyDisk) NowNs() int64 { return d.Dir.NowNs() + int64(800*time.Millisecond) }

// use runs one process's worth of work on a directory.
func use(t *testing.T, path, boot string, work func(*State)) error {
	t.Helper()
	dir, err := OpenDir(path)
	must(t, err)
	defer dir.Close()
	state, err := Open(steadyDisk{dir, boot})
	if err == nil {
		work(state)
	}
	return err
}

func usedDir(t *testing.T) string {
	t.Helper()
	path := t.TempDir()
	must(t, use(t, path, "first", func(s *State) {
		must(t, errors.Join(s.Remember(Memo{Layout: api.DefaultLayout(), Slots: []api.Slot{{Worker: 3}}}), s.StoreClaims([]byte("mine")), s.RecordIssued(issuedMs)))
	}))
	return path
}

func expect(t *testing.T, path, boot string, lastMs int64, claims string) {
	t.Helper()
	must(t, use(t, path, boot, func(s *State) {
		if s.LastIssuedMs() != lastMs || string(s.ResumableClaims()) != claims || s.Memo().Layout != api.DefaultLayout() {
			t.Errorf("last issued %d, claims %q, memo %v; want %d and %q", s.LastIssuedMs(), s.ResumableClaims(), s.Memo(), lastMs, claims)
		}
	}))
}

func TestClaimsResumeAgainAndAgainUntilErased(t *testing.T) {
	path := usedDir(t)
	expect(t, path, "first", issuedMs, "mine")
	expect(t, path, "first", issuedMs, "mine")
	must(t, use(t, path, "first", func(s *State) { must(t, s.EraseClaims()) }))
	expect(t, path, "first", issuedMs, "")
}

func TestARebootVoidsTheClaimAndAddsTheMargin(t *testing.T) {
	path := usedDir(t)
	expect(t, path, "second", issuedMs+2000, "")
	expect(t, path, "second", issuedMs+2000, "")
}

func TestCopiedOrRestoredFilesAreNotResumed(t *testing.T) {
	t.Parallel()
	copied, claimRestored, stateRestored := filepath.Join(t.TempDir(), "copy"), usedDir(t), usedDir(t)
	must(t, os.CopyFS(copied, os.DirFS(usedDir(t))))
	time.Sleep(time.Second) // a restore is told by its later change time
	write(t, claimRestored, claimName, read(t, claimRestored, claimName))
	write(t, stateRestored, stateName, read(t, stateRestored, stateName))
	for _, path := range []string{copied, claimRestored, stateRestored} {
		expect(t, path, "first", issuedMs, "")
	}
}

func TestAStateFileSwappedUnderTheDaemonIsNotResumed(t *testing.T) {
	path := usedDir(t)
	must(t, use(t, path, "first", func(s *State) {
		write(t, path, "copy", read(t, path, stateName))
		must(t, errors.Join(os.Rename(filepath.Join(path, "copy"), filepath.Join(path, stateName)), s.RecordIssued(issuedMs+1)))
	}))
	expect(t, path, "first", issuedMs, "")
}

func TestAWriteTornAtAnyByteLeavesOneOfTheTwoRecords(t *testing.T) {
	before, _ := encodeState(nil, issuedMs, 1, []byte(`{"boot":"a"}`))
	after, _ := encodeState(nil, issuedMs+999, 22, []byte(`{"boot":"a longer one"}`))
	for cut := range len(after) + 1 {
		for _, torn := range [][]byte{append(bytes.Clone(after[:cut]), before[cut:]...), append(bytes.Clone(before[:cut]), after[cut:]...)} {
			got, intact, err := decodeState(torn)
			whole := bytes.Equal(torn, before) || bytes.Equal(torn, after)
			if err != nil || got.LastIssuedMs != issuedMs && got.LastIssuedMs != issuedMs+999 || intact != whole {
				t.Fatalf("torn at %d: %+v, intact %t, %v", cut, got, intact, err)
			}
		}
	}
}

func TestDamageToOneCopyLosesOnlyTheClaim(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"first copy":  func(data []byte) []byte { data[30]++; return data },
		"second copy": func(data []byte) []byte { data[pageSize+30]++; return data },
		"truncated":   func(data []byte) []byte { return data[:pageSize/2] },
		"grown":       func(data []byte) []byte { return append(data, "junk"...) },
	} {
		t.Run(name, func(t *testing.T) {
			path := usedDir(t)
			write(t, path, stateName, damage(read(t, path, stateName)))
			expect(t, path, "first", issuedMs, "")
			if _, intact, _ := decodeState(read(t, path, stateName)); !intact {
				t.Error("the file was not repaired")
			}
		})
	}
}

func sealed(text string) []byte {
	return fmt.Appendf(nil, "%s %d\n", text, crc32.Checksum([]byte(text), castagnoli))
}

func TestAnUnreadableFileStopsTheStartUntilRecover(t *testing.T) {
	for _, data := range [][]byte{nil, []byte("junk"), make([]byte, 2*pageSize), read(t, usedDir(t), stateName)[:40]} {
		path := usedDir(t)
		write(t, path, stateName, data)
		if err := use(t, path, "first", func(*State) {}); err == nil || !strings.Contains(err.Error(), "snowflaked recover --state-dir "+path) {
			t.Errorf("%.20q: got %v", data, err)
		}
		if !bytes.Equal(read(t, path, stateName), data) {
			t.Error("the refused file was changed")
		}
		dir, err := OpenDir(path)
		must(t, err)
		_, err = Recover(dir)
		must(t, errors.Join(err, dir.Close(), use(t, path, "first", func(*State) {})))
	}
}

func TestANewerFormatIsNeitherUsedNorRecovered(t *testing.T) {
	path := t.TempDir()
	write(t, path, stateName, sealed(`{"format":2,"last_issued_ms":"another shape"}`))
	if err := use(t, path, "first", func(*State) {}); !errors.Is(err, errNewerFormat) {
		t.Errorf("open: %v", err)
	}
	dir, err := OpenDir(path)
	must(t, err)
	defer dir.Close()
	if _, err := Recover(dir); !errors.Is(err, errNewerFormat) {
		t.Errorf("recover: %v", err)
	}
}

func TestFormatOneOpens(t *testing.T) {
	path := t.TempDir()
	write(t, path, stateName, sealed(`{"format":1,"last_issued_ms":1700000000000,"written_ns":5,"details":{"layout":{"name":"twitter",`+
		`"fields":"time:41,datacenter:5,worker:5,sequence:12","epoch":"2010-11-04T01:42:54.657Z","tick":"1ms"},"cluster_id":"c",`+
		`"slots":[{"datacenter":1,"worker":2}],"boot":"first","claim_file":{"device":1,"inode":2,"changed_ns":3}}}`))
	expect(t, path, "first", issuedMs, "")
}

func TestASecondProcessIsLockedOut(t *testing.T) {
	path := t.TempDir()
	must(t, use(t, path, "first", func(*State) {
		if _, err := OpenDir(path); !errors.Is(err, ErrLocked) {
			t.Errorf("got %v", err)
		}
	}))
}

func FuzzDecodeState(f *testing.F) {
	whole, _ := encodeState(nil, issuedMs, 1, []byte(`{"boot":"a"}`))
	f.Add(whole, "")
	f.Add([]byte{}, `{"format":1,"last_issued_ms":5,"details":{"layout":{"fields":"js53","epoch":"0","tick":"1s"}}}`)
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		// The second input gets a right checksum, which mutation would never find.
		for _, file := range [][]byte{data, sealed(text)} {
			got, intact, err := decodeState(file)
			if err == nil && (got.Format != stateFormat || got.LastIssuedMs < 0) || intact && len(file) != 2*pageSize {
				t.Fatalf("%q: %+v, intact %t", file, got, intact)
			}
		}
	})
}

func BenchmarkRecordIssued(b *testing.B) {
	dir, err := OpenDir(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer dir.Close()
	state, err := Open(WithDeadline(dir, time.Second))
	for unixMs := int64(issuedMs); err == nil && b.Loop(); unixMs++ {
		err = state.RecordIssued(unixMs)
	}
	if err != nil {
		b.Fatal(err)
	}
}
