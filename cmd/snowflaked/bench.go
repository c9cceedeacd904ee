package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"snowflaked/cmd/internal/bench"
)

func defineBench(flags *pflag.FlagSet) action {
	duration := flags.Duration("duration", time.Second, "how long to run each case")
	socket, asJSON := defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, _ []string) error {
		if *duration < time.Millisecond || *duration > time.Hour {
			return usagef("--duration must be from 1ms to 1h")
		}
		status, err := socket.status(ctx)
		if err != nil {
			return err
		}
		if slots := len(status.Slots); slots > 0 {
			limit := float64(slots*status.Layout.PerTick()) / status.Layout.Tick().Seconds()
			fmt.Fprintf(os.Stderr, "drawing real IDs beside this host's other clients; %d slot(s) allow %s IDs/s\n", slots, humanize.Comma(int64(limit)))
		}
		for _, load := range bench.Cases() {
			result, err := load.Run(ctx, socket.options(briefly), *duration)
			switch {
			case err != nil:
			case *asJSON:
				err = json.NewEncoder(os.Stdout).Encode(result)
			default:
				_, err = fmt.Printf("%-30s %12s IDs/s   p50 %9.1f µs   p99 %9.1f µs\n", result.Case, humanize.Comma(result.PerSecond), result.P50Us, result.P99Us)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
