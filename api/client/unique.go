package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"snowflaked/api"
)

// NextUnique adds one to a counter and returns a value that no other call gets.
// Unlike Incr, it repeats a write that may have been applied, which can skip a number.
func (c *Client) NextUnique(ctx context.Context, name string) (int64, error) {
	return retry(ctx, c, func() (int64, error) {
		reply, err := c.daemons.send(ctx, c.request(ctx, "INCR", name))
		if errors.Is(err, api.Uncertain) {
			err = harmlessError{err}
		}
		return reply.Int, err
	})
}

// NextDaily returns a number such as 20270102-000123, which starts again at 1 each day.
// The day is the one in zone, or in UTC if that is nil. Every caller of a name must give the same zone.
// The number is NextUnique of the counter name:20270102, and grows past six digits if it has to.
func (c *Client) NextDaily(ctx context.Context, name string, zone *time.Location) (string, error) {
	day := time.Now().In(cmp.Or(zone, time.UTC)).Format("20060102")
	number, err := c.NextUnique(ctx, name+":"+day)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s-%06d", day, number), nil
}
