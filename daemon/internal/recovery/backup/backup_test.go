package backup

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/registry/record"
)

// fixture is a backup, and what etcd held at each revision that it has taken.
type fixture struct {
	*testing.T
	disk   statedirtest.Disk
	backup *Backup
	etcd   map[string]string
	last   int64
}

// positionAt has a revision a second.
func positionAt(revision int64) Position {
	return Position{Write: record.Write{Era: "era", Revision: revision}, At: time.Unix(revision, 0).UTC()}
}

func pathOf(n int) string { return fmt.Sprintf("counters/%05d", n) }

func begin(t *testing.T, names int) *fixture {
	t.Helper()
	f := &fixture{T: t, etcd: map[string]string{}, last: 1}
	f.check(f.reopen())
	f.check(f.backup.Replace(positionAt(1), func(add func(record.Entry) error) (err error) {
		for n := 0; n < names && err == nil; n++ {
			f.etcd[pathOf(n)], err = "1", add(record.Entry{Path: pathOf(n), Value: "1", Puts: 1})
		}
		return err
	}))
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reopen() (err error) {
	f.backup, err = Open(f.disk.File(FileName))
	return err
}

// change puts the first names and deletes the others.
func (f *fixture) change(put, deleted []int) error {
	var entries []record.Entry
	for _, n := range put {
		entries = append(entries, record.Entry{Path: pathOf(n), Value: fmt.Sprint(f.last + 1), Puts: 1})
	}
	for _, n := range deleted {
		entries = append(entries, record.Entry{Path: pathOf(n)})
	}
	if err := f.backup.Append(positionAt(f.last+1), entries); err != nil {
		return err
	}
	f.last++
	for _, entry := range entries {
		if f.etcd[entry.Path] = entry.Value; entry.Puts == 0 {
			delete(f.etcd, entry.Path)
		}
	}
	return nil
}

func (f *fixture) expect(revision int64, want map[string]string) {
	f.Helper()
	got, paths := map[string]string{}, []string{}
	for key, err := range f.backup.Keys() {
		if f.check(err); key.Now.Puts > 0 {
			got[key.Now.Path], paths = key.Now.Value, append(paths, key.Now.Path)
		}
	}
	if at := f.backup.Position().Write.Revision; at != revision || !maps.Equal(got, want) || !slices.Equal(paths, slices.Sorted(maps.Keys(want))) {
		f.Fatalf("at %d it has %d keys; want the %d of revision %d, in order", at, len(paths), len(want), revision)
	}
}

func TestBackupFollowsEtcdThroughMergesAndPowerCuts(t *testing.T) {
	f, dice := begin(t, 1500), rand.New(rand.NewPCG(1, 1))
	for round := range 300 {
		names := dice.Perm(2000)
		f.check(f.change(names[:40], names[40:50]))
		if round%97 == 0 {
			f.disk.Reboot()
			f.check(f.reopen())
		}
		if round%20 == 0 {
			f.expect(f.last, f.etcd)
		}
	}
}

func TestBackupThatIsCutAnywhereIsAStateThatEtcdHad(t *testing.T) {
	f := begin(t, 3)
	states, baseSize := map[int64]map[string]string{0: {}, 1: maps.Clone(f.etcd)}, len(f.disk.Files.Get(FileName))
	for n := range 2 {
		f.check(f.change([]int{n + 2}, []int{n}))
		states[f.last] = maps.Clone(f.etcd)
	}
	data := f.disk.Files.Get(FileName)
	for size := 1; size < len(data); size += 7 {
		f.disk.Files.Set(FileName, data[:size])
		err, at := f.reopen(), f.backup.Position().Write.Revision
		if hasBase := size >= baseSize; at == f.last || (at > 0) != hasBase || hasBase && err != nil {
			t.Fatalf("%d of %d bytes give revision %d, %v", size, len(data), at, err)
		}
		f.expect(at, states[at])
	}
}

func TestFullDiskLosesNothingThatWasStored(t *testing.T) {
	f := begin(t, 3)
	f.disk.Files.Fail(syscall.ENOSPC)
	for range 2 { // the first leaves half a frame, and the second has to write the file anew
		if err := f.change([]int{1}, nil); !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		f.expect(1, f.etcd)
	}
	f.disk.Files.Fail(nil)
	f.check(f.change([]int{2}, nil))
	f.check(f.reopen())
	f.expect(2, f.etcd)
}

func TestFailedCopyLeavesTheBackup(t *testing.T) {
	f := begin(t, 3)
	if f.backup.Replace(positionAt(9), func(func(record.Entry) error) error { return errors.New("etcd has lost history") }) == nil {
		t.Fatal("it has not failed")
	}
	f.expect(1, f.etcd)
	f.check(f.reopen())
	f.expect(1, f.etcd)
}

func TestFileThatChangesUnderAnOpenBackupIsDamaged(t *testing.T) {
	other := begin(t, 2)
	other.check(other.backup.Replace(positionAt(7), func(add func(record.Entry) error) error { return add(record.Entry{Path: "another's"}) }))
	for name, data := range map[string][]byte{"removed": nil, "emptied": {}, "replaced": other.disk.Files.Get(FileName)} {
		f := begin(t, 3)
		f.disk.Files.Set(FileName, data)
		if read := maps.Collect(f.backup.Keys()); len(read) != 1 || !errors.Is(read[Key{}], frame.ErrDamaged) {
			t.Errorf("%s: %v", name, read)
		}
	}
}

func TestChangesThatWereAddedToAnOlderFileAreLeftOut(t *testing.T) {
	f := begin(t, 3)
	older, had := f.disk.Files.Get(FileName), maps.Clone(f.etcd)
	f.check(f.change([]int{0}, nil))
	f.disk.Files.Set(FileName, older)
	f.check(f.change([]int{1}, nil))
	f.check(f.reopen())
	f.expect(1, had)
}

func TestChangesWithNoBaseAreNoBackup(t *testing.T) {
	f := begin(t, 3)
	f.disk.Files.Set(FileName, []byte{})
	f.check(f.change([]int{0}, nil))
	if err := f.reopen(); !errors.Is(err, frame.ErrDamaged) {
		t.Error(err)
	}
	f.expect(0, nil)
}

func TestKeysShowTheirValueOfAMinuteBefore(t *testing.T) {
	f := begin(t, 1)
	for range 100 {
		f.check(f.change([]int{0}, nil))
	}
	keys := maps.Collect(f.backup.Keys())
	if want := (Key{Now: record.Entry{Path: pathOf(0), Value: "101", Puts: 1}, Before: record.Entry{Path: pathOf(0), Value: "40", Puts: 1}}); !maps.Equal(keys, map[Key]error{want: nil}) {
		t.Error(keys)
	}
}
