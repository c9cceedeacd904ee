package etcdconn

import (
	"context"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/registry/retry"
)

// IsTransient reports whether an election or another member may soon end a failure.
func IsTransient(err error) bool {
	return isMemberFault(err) || isAny(err, context.DeadlineExceeded, rpctypes.ErrLeaderChanged)
}

// RetryTransient repeats a call that is harmless to repeat, until it succeeds, fails for good, or ctx ends.
func RetryTransient[Result any](ctx context.Context, call func() (Result, error)) (result Result, err error) {
	retry.Pace{First: retryPause, Most: 2 * retryPause}.Until(ctx, func() bool {
		result, err = call()
		return err == nil || !IsTransient(err)
	})
	return result, err
}
