package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
)

// showProgress returns a function that counts lines on a terminal, and one that clears the count.
func showProgress(verb string) (count func(lines int), done func()) {
	const interval, clearLine = 100 * time.Millisecond, "\r\x1b[K"
	if !isatty.IsTerminal(os.Stderr.Fd()) {
		return func(int) {}, func() {}
	}
	shownAt := time.Now()
	count = func(lines int) {
		if time.Since(shownAt) >= interval {
			shownAt = time.Now()
			fmt.Fprintf(os.Stderr, "%s%s %d lines", clearLine, verb, lines)
		}
	}
	return count, func() { fmt.Fprint(os.Stderr, clearLine) }
}

func defineExport(flags *pflag.FlagSet) action {
	where := defineOperator(flags)
	return func(ctx context.Context, _ []string) error {
		return where.use(ctx, func(cluster operator) error {
			count, done := showProgress("exported")
			defer done()
			if isatty.IsTerminal(os.Stdout.Fd()) { // the lines are the progress
				count = func(int) {}
			}
			return exportfile.Export(ctx, cluster, os.Stdout, count)
		})
	}
}

// readExport returns the header of the file on standard input, if it has one, and the whole file.
func readExport(command string) (header exportfile.Record, file io.Reader, err error) {
	if isatty.IsTerminal(os.Stdin.Fd()) {
		return header, nil, usagef("%s reads an export from standard input; give it < FILE, or a pipe from snowflaked export", command)
	}
	header, file = exportfile.PeekHeader(os.Stdin)
	return header, file, nil
}

func defineImport(flags *pflag.FlagSet) action {
	asJSON, where := jsonFlag(flags), defineOperator(flags)
	return func(ctx context.Context, _ []string) error {
		source, file, err := readExport("import")
		if err != nil {
			return err
		}
		where.source = source
		return where.use(ctx, func(cluster operator) error {
			count, done := showProgress("imported")
			imported, err := exportfile.Import(ctx, cluster, file, count)
			done()
			warnIfUnconfirmed(imported.Unconfirmed)
			for _, problem := range imported.Problems {
				fmt.Fprintf(os.Stderr, "line %d: %s\n", problem.Line, api.Printable(problem.Message))
			}
			if err == nil && len(imported.Problems) > 0 {
				err = fmt.Errorf("%d line(s) had a problem; all the others were applied", len(imported.Problems))
			}
			if *asJSON {
				return errors.Join(err, json.NewEncoder(os.Stdout).Encode(imported))
			}
			return errors.Join(err, printImported(imported, source))
		})
	}
}

func printImported(imported api.Imported, source exportfile.Record) error {
	text := fmt.Sprintf("raised %d counter(s), %d sequence(s) and %d mark(s), and added %d hold(s); %d line(s) changed nothing\n",
		imported.Counters, imported.Sequences, imported.Marks, imported.Holds, imported.Unchanged)
	if imported.OtherLayout > 0 {
		text += fmt.Sprintf("left out %d mark(s) and hold(s), since the file does not have this cluster's layout\n", imported.OtherLayout)
	}
	if imported.StillInUse > 0 {
		remedy := "once all its hosts have stopped or moved, run: snowflaked unhold --imported --etcd URL"
		if source.Moving {
			remedy = "as its hosts move, run: snowflaked export --etcd OLD | snowflaked unhold --moved --etcd NEW, or after a standalone host has: snowflaked unhold --imported --etcd NEW"
		}
		text += fmt.Sprintf("%d of the holds are for slots in use in the other cluster; %s\n", imported.StillInUse, remedy)
	}
	if source.Type != "" && !source.Moving && imported.Counters+imported.Sequences > 0 {
		made := ""
		if !source.Made.IsZero() {
			made = ", at " + api.FormatTime(source.Made)
		}
		text += "the export lacks any numbers that were handed out after it was made" + made + "\n"
	}
	_, err := fmt.Print(text)
	return err
}
