package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
)

type period struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Lowest  api.ID `json:"lowest"`
	Highest api.ID `json:"highest"`
}

func defineBounds(flags *pflag.FlagSet) action {
	texts := [2]*string{
		flags.String("from", "", "the period's first `time`: RFC 3339, a date or Unix milliseconds; UTC unless it says otherwise"),
		flags.String("to", "", "the period's last `time`, included; a date alone is its midnight"),
	}
	layoutFlags, socket, asJSON := defineLayout(flags, "the local daemon's"), defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, _ []string) (err error) {
		var times [2]time.Time
		for n, name := range []string{"--from", "--to"} {
			if *texts[n] == "" {
				return usagef("bounds needs %s; see: snowflaked help bounds", name)
			} else if times[n], err = api.ParseTime(*texts[n]); err != nil {
				return usagef("%s: %w", name, err)
			}
		}
		layout, err := layoutFlags.orDaemons(ctx, socket)
		if err != nil {
			return err
		}
		result := period{From: api.FormatTime(times[0]), To: api.FormatTime(times[1])}
		if result.Lowest, result.Highest, err = layout.Bounds(times[0], times[1]); err != nil {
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
