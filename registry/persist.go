package registry

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// pauseIfPassing returns nil, after a moment, if an election or another member may end the failure in time.
func pauseIfPassing(ctx context.Context, err error) error {
	if !isMemberFault(err) && !isAny(err, context.DeadlineExceeded, rpctypes.ErrLeaderChanged) {
		return err
	}
	if pause(ctx, retryPause); ctx.Err() != nil {
		return err
	}
	return nil
}

// persist repeats a call that is harmless to repeat, until it succeeds, fails for good, or ctx ends.
func persist[Result any](ctx context.Context, call func() (Result, error)) (Result, error) {
	for {
		result, err := call()
		if err == nil || pauseIfPassing(ctx, err) != nil {
			return result, err
		}
	}
}
