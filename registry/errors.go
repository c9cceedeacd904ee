package registry

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// unsentError is a failure from before a request left this process.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// ErrLeaseLost means that a lease has expired or was revoked.
var ErrLeaseLost = errors.New("the lease is gone")

// notApplied reports whether a failed write is certain to have changed nothing, now or later.
// A full database is not such a case: etcd can apply a transaction and then report that it is full.
func notApplied(err error) bool {
	_, unsent := errors.AsType[unsentError](err)
	return unsent || isAny(err, rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, rpctypes.ErrTooManyOps,
		rpctypes.ErrRequestTooLarge, rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty, rpctypes.ErrAuthFailed, errStaleLogin)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// explain adds the next step to an error from etcd.
func (c *connection) explain(err error) error {
	err = rpctypes.Error(err)
	name := c.backend.Name
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return ErrLeaseLost
	case errors.Is(err, rpctypes.ErrNoSpace) && c.backend.Embedded:
		return fmt.Errorf("%s is full (%w); restart with a larger --etcd-quota", name, err)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%s is full (%w); compact and defragment it, run etcdctl alarm disarm, and turn on auto-compaction", name, err)
	case isAny(err, rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty, rpctypes.ErrAuthFailed):
		return fmt.Errorf("%s denies access (%w); check --etcd-user, its password, and that its role may read and write the prefix %s", name, err, c.prefix)
	case errors.Is(err, rpctypes.ErrNoLeader):
		return fmt.Errorf("%s has no quorum (%w); bring its members back", name, err)
	case c.backend.Embedded:
		return fmt.Errorf("%s failed (%w); check the state directory's disk", name, err)
	case isAny(err, context.DeadlineExceeded, errUnreachable):
		return fmt.Errorf("%s is unreachable (%w); check that it is running, --etcd, the network and the TLS settings", name, err)
	}
	return fmt.Errorf("%s failed (%w); check that it is healthy, --etcd and the TLS settings", name, err)
}
