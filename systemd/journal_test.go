package systemd_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"

	"snowflaked/systemd"
)

func TestJournalEntriesStartWithTheirPriority(t *testing.T) {
	priorities := map[hclog.Level]string{hclog.Trace: "<7>", hclog.Debug: "<7>", hclog.Info: "<6>", hclog.Warn: "<4>", hclog.Error: "<3>"}
	for level, priority := range priorities {
		for opening, asJSON := range map[string]bool{"[": false, "{": true} {
			var journal strings.Builder
			options := &hclog.LoggerOptions{Level: hclog.Trace, JSONFormat: asJSON, DisableTime: true, Output: systemd.JournalWriter{Writer: &journal}}
			hclog.New(options).Log(level, "news")
			if entry := journal.String(); !strings.HasPrefix(entry, priority+opening) || !strings.Contains(entry, "news") {
				t.Errorf("%s: got %q, want it to start with %s", level, entry, priority+opening)
			}
		}
	}
}

func TestEveryLineOfAnEntryHasItsPriority(t *testing.T) {
	var journal strings.Builder
	const entry = "cause\nremedy\n"
	written, err := systemd.JournalWriter{Writer: &journal}.LevelWrite(hclog.Error, []byte(entry))
	if want := "<3>cause\n<3>remedy\n"; journal.String() != want || written != len(entry) || err != nil {
		t.Errorf("wrote %q and returned %d, %v; want %q and %d", &journal, written, err, want, len(entry))
	}
}

func TestStderrIsJournalOnlyIfItIsTheStreamNamed(t *testing.T) {
	var stderr syscall.Stat_t
	if err := syscall.Fstat(int(os.Stderr.Fd()), &stderr); err != nil {
		t.Fatal(err)
	}
	for stream, want := range map[string]bool{
		"": false,
		fmt.Sprintf("%d:%d", stderr.Dev, stderr.Ino):   true,
		fmt.Sprintf("%d:%d", stderr.Dev, stderr.Ino+1): false,
	} {
		if t.Setenv("JOURNAL_STREAM", stream); systemd.StderrIsJournal() != want {
			t.Errorf("JOURNAL_STREAM=%s: want %t", stream, want)
		}
	}
}
