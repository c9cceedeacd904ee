// Package bench measures a daemon through the Go client, and checks the IDs as it goes.
package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"snowflaked/api"
	"snowflaked/api/client"
)

// Case is one way of drawing IDs.
type Case struct {
	name    string
	callers int
	batch   int // 0 for Next
	maxAge  time.Duration
	// timeEvery keeps the clock reads from slowing a call that is about as cheap as they are.
	timeEvery int
}

// Cases lists what the bench command runs.
func Cases() []Case {
	return []Case{
		{name: "Next, 1 caller", callers: 1, timeEvery: 1},
		{name: "Next, 64 callers", callers: 64, timeEvery: 7},
		{name: "Next with MaxAge 5ms, 1 caller", callers: 1, maxAge: 5 * time.Millisecond, timeEvery: 101},
		{name: "NextN 4096, 4 callers", callers: 4, batch: 4096, timeEvery: 1},
	}
}

// Result is a case's rate, and the latency of one call.
type Result struct {
	Case      string  `json:"case"`
	PerSecond int64   `json:"ids_per_second"`
	P50Us     float64 `json:"p50_us"`
	P99Us     float64 `json:"p99_us"`
}

// Run draws IDs for the given time.
func (c Case) Run(ctx context.Context, options client.Options, duration time.Duration) (Result, error) {
	options.MaxAge = c.maxAge
	daemon := client.New(options)
	defer daemon.Close()
	var callers errgroup.Group
	var drawn atomic.Int64
	samples := make([][]time.Duration, c.callers)
	start := time.Now()
	for n := range samples {
		callers.Go(func() (err error) {
			var calls int
			calls, samples[n], err = c.call(ctx, daemon, start.Add(duration))
			drawn.Add(int64(calls * max(c.batch, 1)))
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return Result{}, err
	}
	rate := float64(drawn.Load()) / time.Since(start).Seconds()
	all := slices.Concat(samples...)
	slices.Sort(all)
	percentile := func(p int) float64 { return float64(all[(len(all)-1)*p/100]) / float64(time.Microsecond) }
	return Result{Case: c.name, PerSecond: int64(rate), P50Us: percentile(50), P99Us: percentile(99)}, nil
}

func (c Case) call(ctx context.Context, daemon *client.Client, end time.Time) (calls int, samples []time.Duration, err error) {
	const maxSamples = 1 << 16
	var last api.ID
	for timed := 0; ; timed++ {
		for range c.timeEvery - 1 {
			if last, err = c.draw(ctx, daemon, last); err != nil {
				return 0, nil, err
			}
		}
		began := time.Now()
		last, err = c.draw(ctx, daemon, last)
		took := time.Since(began)
		if len(samples) < maxSamples {
			samples = append(samples, took)
		} else if n := rand.IntN(timed + 1); n < maxSamples {
			samples[n] = took
		}
		if err != nil || began.Add(took).After(end) {
			return (timed + 1) * c.timeEvery, samples, err
		}
	}
}

func (c Case) draw(ctx context.Context, daemon *client.Client, last api.ID) (next api.ID, err error) {
	var first api.ID
	if c.batch == 0 {
		first, err = daemon.Next(ctx)
		next = first
	} else {
		var ids []api.ID
		if ids, err = daemon.NextN(ctx, c.batch); err == nil {
			first, next = ids[0], ids[len(ids)-1]
		}
	}
	if err == nil && first <= last {
		err = fmt.Errorf("ID %d came after %d", first, last)
	}
	return next, err
}
