package respd

import (
	"context"
	"encoding/json"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
)

// call runs slow work off the loop. What it returns is the whole reply. Its context ends when
// the server does, and Serve waits for it, so no call outlives the embedded etcd.
func (c *conn) call(work func(context.Context) ([]byte, error)) {
	s := c.server
	var reply []byte
	var err error
	c.wait(waiting, func(c *conn) {
		if err != nil {
			c.refuse(api.AsRefusal(err))
		} else {
			s.out = append(s.out, reply...)
		}
	})
	s.calls.Go(func() {
		reply, err = work(s.callContext)
		c.wake()
	})
}

// callJSON makes a command that runs off the loop and answers with JSON in a bulk string.
// work gets the words after the command's name.
func callJSON[Result any](work func(ctx context.Context, core *core.Core, args []string) (Result, error)) runner {
	return func(c *conn, args [][]byte, _ int) {
		core, words := c.server.core, make([]string, len(args)-1)
		for i := range words {
			words[i] = string(args[i+1]) // a copy: the loop reuses the buffer
		}
		c.call(func(ctx context.Context) ([]byte, error) {
			result, err := work(ctx, core, words)
			if err != nil {
				return nil, err
			}
			text, err := json.Marshal(result)
			return resp.AppendBulk(nil, text), err
		})
	}
}
