package respd

import (
	"context"

	"snowflaked/daemon/internal/core"
)

// SlowCalls gets a channel for each SLOW command, which then waits until that is closed.
var SlowCalls = make(chan chan struct{}, 1)

// SLOW is a row like those of the commands that run off the loop. It answers with its arguments.
func init() {
	commands["SLOW"] = &command{name: "SLOW", maxArgs: many, basic: true, run: callJSON(func(ctx context.Context, _ *core.Core, args []string) ([]string, error) {
		release := make(chan struct{})
		SlowCalls <- release
		select {
		case <-release:
			return args, nil
		case <-ctx.Done():
			close(release)
			return nil, ctx.Err()
		}
	})}
}
