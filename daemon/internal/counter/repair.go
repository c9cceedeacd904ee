package counter

import (
	"context"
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
	lost := e.cache.takeLost(e.era)
	ops := make([]Op, len(lost))
	for i, known := range lost {
		ops[i] = RaiseTo(known)
	}
	if err := e.DoAll(ctx, ops); err != nil {
		e.cache.returnLost(lost)
		return 0, err
	}
	for i := range ops {
		if ops[i].Result.Changed {
			raised++
		}
	}
	return raised, nil
}
