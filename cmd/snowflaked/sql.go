package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/cmd/internal/pgsql"
)

func defineSQL(flags *pflag.FlagSet) action {
	name := flags.String("note", "", "`text` that says which database has the slot")
	again := flags.Bool("again", false, "print the SQL once more, for the same database and with the same --note")
	backfill := flags.Bool("backfill", false, "print SQL that gives old rows IDs from their times, in a slot that has never been used")
	h := defineHoldFlags(flags)
	h.onlyOne = true
	flags.Lookup("datacenter").Usage = "the slot's datacenter `number`, if the layout has that field"
	flags.Lookup("worker").Usage = "the slot's worker `number`"
	return func(ctx context.Context, _ []string) error {
		note := "PostgreSQL"
		if *backfill {
			note += " backfill"
		}
		if name := strings.TrimSpace(*name); name != "" {
			note += ": " + name
		}
		held, err := h.hold(ctx, api.HoldRequest{Note: note, Exclusive: true, Again: *again, NeverUsed: *backfill})
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if *backfill {
			err = pgsql.WriteBackfill(&text, held.Layout, held.First)
		} else {
			err = pgsql.WriteGenerator(&text, held.Layout, held.First, held.UsedUntilMs)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "holding slot %s for %q; run this SQL in one database only\n", held.First, note)
		_, err = text.WriteTo(os.Stdout)
		return err
	}
}
