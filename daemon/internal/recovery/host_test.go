package recovery

import (
	"testing"

	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/daemon/internal/recovery/journal"
)

type stoppedClock struct{}

func (stoppedClock) Read() clockguard.Reading { return clockguard.Reading{} }

func TestMoveLeavesNoBackupForTheNextProcess(t *testing.T) {
	var disk statedirtest.Disk
	state, err := statedir.Load(&disk, stoppedClock{})
	if err != nil {
		t.Fatal(err)
	}
	disk.Files.Set(backup.FileName, []byte("the old cluster's"))
	host := Host{HostConfig: HostConfig{
		Journal:    journal.Open(disk.File(journal.FileName), state, func() string { return "process" }),
		BackupFile: disk.File(backup.FileName),
	}}
	if host.Move(); disk.Files.Get(backup.FileName) != nil {
		t.Error("the backup is still there")
	}
}
