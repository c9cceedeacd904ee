package backup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/registry/record"
)

func TestSizeFollowsTheNamesAndNotTheWrites(t *testing.T) {
	const names, seconds = 1000, 150
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := t.TempDir()
	dir, err := statedir.OpenDir(path, "")
	must(err)
	defer dir.Close()
	kept, err := backup.Open(dir.File(backup.FileName))
	must(err)
	must(kept.Replace(backup.Position{Write: record.Write{Revision: 1}}, func(func(record.Entry) error) error { return nil }))

	var first int64
	for second := 1; second <= seconds; second++ {
		entries := make([]record.Entry, names)
		for n := range entries {
			entries[n] = record.Entry{Path: fmt.Sprintf("counters/%04d", n), Value: fmt.Sprintf("%03d", second), Puts: 1}
		}
		must(kept.Append(backup.Position{Write: record.Write{Revision: int64(1 + second)}, At: time.Unix(int64(second), 0)}, entries))
		info, err := os.Stat(filepath.Join(path, backup.FileName))
		if must(err); second == 1 {
			first = info.Size()
		} else if info.Size() > 20*first {
			t.Fatalf("after %d writes of each name, the file has grown from %d to %d bytes", second, first, info.Size())
		}
	}

	reopened, err := backup.Open(dir.File(backup.FileName))
	must(err)
	count := 0
	for key, err := range reopened.Keys() {
		must(err)
		before, _ := strconv.Atoi(key.Before.Value)
		if count++; key.Now.Value != strconv.Itoa(seconds) || before > seconds-60 || before < seconds-71 {
			t.Fatalf("the backup has %+v", key)
		}
	}
	if count != names {
		t.Errorf("the backup has %d keys", count)
	}
}
