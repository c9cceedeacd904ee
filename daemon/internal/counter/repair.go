package counter

import (
	"context"
	"slices"

	"snowflaked/registry/record"

	"golang.org/x/sync/errgroup"
)

// DoAll runs any number of operations on different names, during a freeze too. They are not one step.
// It leaves each Op's result in it, and returns the first refusal of a whole transaction.
func (e *Engine) DoAll(ctx context.Context, ops []Op) error {
	var group errgroup.Group
	group.SetLimit(maxInFlight)
	for chunk := range slices.Chunk(ops, MaxKeys) {
		group.Go(func() error {
			// A copy, since a job that ctx gives up on goes on writing to its operations.
			done, err := e.run(ctx, Job{Ops: slices.Clone(chunk), AllowWhileFrozen: true, AllOrNothing: true})
			copy(chunk, done)
			return err
		})
	}
	return group.Wait()
}

// RaiseTo returns the Op that makes a counter or sequence at least what it was known to be.
func RaiseTo(known record.Counter) Op {
	return Op{Kind: Raise, Key: known.CounterKey, Value: known.Value, ExpiryMs: known.ExpiresMs}
}

// SkipIn returns the Op that adds to a counter or sequence what may be missing, once in a freeze.
func SkipIn(frozen record.Frozen, key record.CounterKey, amount int64, trustsExpiries bool) Op {
	op := Op{Kind: Skip, Key: key, To: frozen.ID, Value: amount}
	if trustsExpiries {
		op.Flags = KeepExpiry
	}
	return op
}
