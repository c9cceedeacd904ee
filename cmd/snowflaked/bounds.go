package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
)

type period struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Lowest  uint64 `json:"lowest,string"`
	Highest uint64 `json:"highest,string"`
}

// timeFlag returns the zero time for a flag that was not given.
func timeFlag(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	parsed, err := api.ParseTime(text)
	if err != nil {
		return time.Time{}, usagef("%s: %w", name, err)
	}
	return parsed, nil
}

// instant matches a time of day or Unix milliseconds, and not a date's zone.
var instant = regexp.MustCompile(`[Tt\s]\d+:\d|^\s*\+?\d+\s*$`)

func defineBounds(flags *pflag.FlagSet) action {
	fromText := flags.String("from", "", "the period's first `time`: RFC 3339, a date or Unix milliseconds; UTC unless it says otherwise (default: the layout's epoch)")
	toText := flags.String("to", "", "the period's last `time`, included; a date alone is its midnight, or its end if --from is the same date (default: the layout's end)")
	leading := flags.StringToInt64("field", nil, "`name=number` for each field that comes before the time, such as worker=3")
	flags.Lookup("field").DefValue = ""
	layoutFlags, socket, asJSON := defineLayout(flags, "the local daemon's"), defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, _ []string) error {
		from, fromErr := timeFlag("--from", *fromText)
		to, toErr := timeFlag("--to", *toText)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		if from.IsZero() && to.IsZero() {
			return usagef("bounds needs --from, --to or both; see: snowflaked help bounds")
		}
		if from.Equal(to) && !instant.MatchString(*fromText) && !instant.MatchString(*toText) {
			to = to.AddDate(0, 0, 1).Add(-time.Millisecond)
		}
		layout, err := layoutFlags.publishedOrDaemons(ctx, socket)
		if err != nil {
			return err
		}
		// An open end never passes the given one, so that a time outside the layout is reported as that.
		if from.IsZero() {
			from = slices.MinFunc([]time.Time{layout.Epoch(), to}, time.Time.Compare)
		}
		if to.IsZero() {
			to = slices.MaxFunc([]time.Time{layout.End().Add(-time.Millisecond), from}, time.Time.Compare)
		}
		result := period{From: api.FormatTime(from), To: api.FormatTime(to)}
		if result.Lowest, result.Highest, err = layout.Bounds(from, to, *leading); err != nil {
			return asUsage(err)
		}
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(result)
		}
		fmt.Fprintf(os.Stderr, "from %s to %s, both included\n", result.From, result.To)
		_, err = fmt.Printf("%d\n%d\n", result.Lowest, result.Highest)
		return err
	}
}
