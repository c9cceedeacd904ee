package counter

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"snowflaked/registry"
)

// DoAll runs any number of operations on different names, during a freeze too. They are not one step.
// It leaves each Op's result in it, and returns the first refusal of a whole transaction.
func (e *Engine) DoAll(ctx context.Context, ops []Op) error {
	var group errgroup.Group
	group.SetLimit(maxInFlight)
	for chunk := range slices.Chunk(ops, MaxKeys) {
		group.Go(func() error {
			// A copy, since a job that ctx gives up on goes on writing to its operations.
			done, err := e.run(ctx, Job{Ops: slices.Clone(chunk), Regardless: true, AllOrNothing: true})
			copy(chunk, done)
			return err
		})
	}
	return group.Wait()
}

// RaiseTo returns the Op that makes a counter or sequence at least what it was known to be.
func RaiseTo(known registry.Counter) Op {
	return Op{Kind: Raise, Key: known.CounterKey, Value: known.Value, ExpiryMs: known.ExpiresMs}
}

// PutBack raises every counter and sequence to the latest that this host knew of it before etcd
// lost history. It returns how many it had to raise. After an error, the next call tries again.
func (e *Engine) PutBack(ctx context.Context) (raised int, err error) {
	var ops []Op
	for _, key := range e.cache.lostNames(e.era) {
		ops = append(ops, Op{Kind: look, Key: key}) // any transaction on a name puts it back
	}
	if err := e.DoAll(ctx, ops); err != nil {
		return 0, err
	}
	if left := len(e.cache.lostNames(e.era)); left > 0 {
		return 0, fmt.Errorf("%d counters are not put back, as etcd is full or has lost history again", left)
	}
	return int(e.raised.Swap(0)), nil
}
