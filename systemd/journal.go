package systemd

import (
	"bytes"
	"fmt"
	"io"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/hashicorp/go-hclog"
)

// StderrIsJournal reports whether the journal reads standard error.
func StderrIsJournal() bool {
	connected, _ := journal.StderrIsJournalStream()
	return connected
}

// JournalWriter starts each log line with its priority, which journalctl -p filters on.
type JournalWriter struct{ io.Writer }

// LevelWrite implements hclog.LevelWriter.
func (w JournalWriter) LevelWrite(level hclog.Level, entry []byte) (int, error) {
	priority := journal.PriDebug
	switch {
	case level >= hclog.Error:
		priority = journal.PriErr
	case level == hclog.Warn:
		priority = journal.PriWarning
	case level == hclog.Info:
		priority = journal.PriInfo
	}
	var lines []byte
	for line := range bytes.Lines(entry) { // the journal makes a record of each
		lines = fmt.Appendf(lines, "<%d>%s", priority, line)
	}
	_, err := w.Write(lines)
	return len(entry), err
}
