package main

import (
	"bufio"
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/api/resp"
)

const outputBuffer = 64 << 10

func defineNext(flags *pflag.FlagSet) action {
	count := flags.IntP("count", "n", 1, "how many IDs")
	socket, asJSON := defineSocketWithFallbacks(flags), jsonFlag(flags)
	return func(ctx context.Context, _ []string) error {
		if *count < 1 {
			return usagef("-n must be at least 1")
		}
		daemon := client.New(socket.options(briefly))
		defer daemon.Close()
		// The next batch is drawn while this one is printed, so that no tick goes unused.
		batches, drawErr := make(chan []api.Run, 1), error(nil)
		go func() {
			defer close(batches)
			for left := *count; left > 0 && drawErr == nil; left -= api.MaxBatch {
				var runs []api.Run
				runs, drawErr = daemon.NextRuns(ctx, min(left, api.MaxBatch))
				batches <- runs
			}
		}()
		framing, out := resp.AsLine, bufio.NewWriterSize(os.Stdout, outputBuffer)
		if *asJSON {
			framing = resp.AsJSONLine
		}
		for runs := range batches {
			if err := resp.WriteRuns(out, runs, framing); err != nil {
				return err
			}
		}
		return errors.Join(out.Flush(), drawErr)
	}
}
