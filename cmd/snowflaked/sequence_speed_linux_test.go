package main_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/api/client"
)

func BenchmarkSequenceBesideAnAtomicAdd(b *testing.B) {
	const inARow = 1000 // or the harness's own call would cost as much as the add
	c := client.New(client.Options{Socket: serving(b, "").socket, SequenceMaxAge: 100 * time.Millisecond})
	defer c.Close()
	var counter atomic.Int64
	for _, goroutines := range []int{1, 64} {
		ours := callRate(b, goroutines, func() error {
			for range inARow {
				if _, err := c.NextSeq(context.Background(), "tickets"); err != nil {
					return err
				}
			}
			return nil
		})
		bare := callRate(b, goroutines, func() error {
			for range inARow {
				counter.Add(1)
			}
			return nil
		})
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			compare(b, func() float64 { return inARow * ours() }, func() float64 { return inARow * bare() })
		})
	}
}
