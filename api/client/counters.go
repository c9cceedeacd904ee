package client

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"snowflaked/api/resp"
)

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// Incr adds one to a counter and returns the new value. A new counter starts at 0.
// For a number that only has to be unique, use NextUnique.
//
// As with every write to a counter, an error that matches api.Uncertain means that it
// may have been applied. After any other error it was not.
func (c *Client) Incr(ctx context.Context, name string) (int64, error) { return c.IncrBy(ctx, name, 1) }

// IncrBy adds n, which may be negative, to a counter and returns the new value.
func (c *Client) IncrBy(ctx context.Context, name string, n int64) (int64, error) {
	words := []string{"INCRBY", name, decimal(n)}
	if n == 1 {
		words = []string{"INCR", name} // a user may be granted this command alone
	}
	reply, err := c.change(ctx, words...)
	return reply.Int, err
}

// Get returns a counter's value, and whether it exists.
func (c *Client) Get(ctx context.Context, name string) (value int64, exists bool, err error) {
	reply, err := c.askAny(ctx, "GET", name)
	if err != nil || reply.Null {
		return 0, false, err
	}
	value, err = strconv.ParseInt(reply.Text, 10, 64)
	return value, err == nil, err
}

// Set sets a counter. It expires at the given time, or never if that is zero.
func (c *Client) Set(ctx context.Context, name string, value int64, expires time.Time) error {
	words := []string{"SET", name, decimal(value)}
	if !expires.IsZero() {
		words = append(words, "PXAT", decimal(expires.UnixMilli()))
	}
	_, err := c.change(ctx, words...)
	return err
}

// ExpireAt sets when a counter expires, and reports whether it exists.
func (c *Client) ExpireAt(ctx context.Context, name string, expires time.Time) (bool, error) {
	reply, err := c.change(ctx, "PEXPIREAT", name, decimal(expires.UnixMilli()))
	return reply.Int == 1, err
}

// Delete removes a counter, and reports whether it existed.
func (c *Client) Delete(ctx context.Context, name string) (bool, error) {
	reply, err := c.change(ctx, "DEL", name)
	return reply.Int == 1, err
}

// Entry is a counter, or a sequence with the highest number that any host has reserved.
type Entry struct {
	Name    string    `json:"name"`
	Value   int64     `json:"value,string"`
	Expires time.Time `json:"expires,omitzero"`
}

// Counters lists the counters whose names match a Redis glob, such as "*". An error ends the list.
func (c *Client) Counters(ctx context.Context, pattern string) Entries {
	return c.list(ctx, "COUNTERS", pattern)
}

// Sequences is Counters for sequences.
func (c *Client) Sequences(ctx context.Context, pattern string) Entries {
	return c.list(ctx, "SEQUENCES", pattern)
}

func (c *Client) list(ctx context.Context, command, pattern string) Entries {
	return func(yield func(Entry, error) bool) {
		for cursor := "0"; ; {
			reply, err := c.ask(ctx, command, cursor, "MATCH", pattern)
			if err != nil || len(reply.Items) != 2 {
				yield(Entry{}, cmp.Or(err, resp.ErrMalformed))
				return
			}
			for _, item := range reply.Items[1].Items {
				if entry, err := parseEntry(item.Items); !yield(entry, err) || err != nil {
					return
				}
			}
			if cursor = reply.Items[0].Text; cursor == "0" {
				return
			}
		}
	}
}

func parseEntry(fields []resp.Reply) (entry Entry, err error) {
	if len(fields) != 3 {
		return entry, resp.ErrMalformed
	}
	if entry.Name = fields[0].Text; fields[2].Int != 0 {
		entry.Expires = time.UnixMilli(fields[2].Int).UTC()
	}
	entry.Value, err = strconv.ParseInt(fields[1].Text, 10, 64)
	return entry, err
}
