package etcdconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var (
	// ErrLeaseLost means that a lease has expired or was revoked.
	ErrLeaseLost = errors.New("the lease is gone")
	// ErrLoading means that the embedded etcd has not read its data yet. Nothing was applied.
	ErrLoading = errors.New("is still loading its data")
	// ErrStopped means that the embedded etcd has stopped. Nothing was applied.
	ErrStopped = errors.New("has stopped")

	errUnreachable = errors.New("no connection")
	errLearner     = errors.New("it is a learner, which serves no requests")
	errOtherEtcd   = errors.New("it answers as another etcd")
	// errDropped is Raft's refusal to take a write, as during a transfer of leadership.
	errDropped = errors.New("raft proposal dropped")
)

// unsentError is a failure from before a request left this process.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// memberErrors holds a failure for each member.
type memberErrors []error

func (e memberErrors) Unwrap() []error { return e }

func (e memberErrors) Error() string {
	return strings.ReplaceAll(errors.Join(e...).Error(), "\n", ", ")
}

// NotApplied reports whether a failed write is certain to have changed nothing, now or later.
// A full database is not such a case: etcd can apply a transaction and then report that it is full.
func NotApplied(err error) bool {
	_, unsent := errors.AsType[unsentError](err)
	return unsent || isDenial(err) || isAny(err, rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, rpctypes.ErrTooManyOps, rpctypes.ErrDuplicateKey,
		rpctypes.ErrRequestTooLarge, rpctypes.ErrNotCapable, errLearner, errDropped, ErrLoading, ErrStopped)
}

func isDenial(err error) bool {
	return isStaleToken(err) || isAny(err, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed)
}

// isMemberFault reports whether another member, or the same one a moment later, might answer otherwise.
func isMemberFault(err error) bool {
	if isAny(err, errUnreachable, errNoAnswer, errSilent, errLearner, errOtherEtcd, errDropped, errLoginPending, rpctypes.ErrTooManyRequests, rpctypes.ErrNotCapable) {
		return true
	}
	code := codes.OK
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	} else if other, ok := status.FromError(err); ok {
		code = other.Code()
	}
	return code == codes.Unavailable || code == codes.Unknown || code == codes.Internal || code == codes.Canceled || code == codes.DeadlineExceeded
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
func (c *Conn) explain(err error) error {
	if err == nil {
		return nil
	}
	name := c.backend.Name
	if c.backend.Embedded {
		err = rpctypes.Error(err)
	}
	switch {
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return ErrLeaseLost
	case errors.Is(err, ErrLoading):
		return fmt.Errorf("%s %w; retry shortly, as that takes about 8 s for a million counters", name, err)
	case errors.Is(err, ErrStopped):
		return fmt.Errorf("%s %w; retry once the daemon has started again", name, err)
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("a call to %s was given up (%w)", name, err)
	case isAny(err, rpctypes.ErrCompacted, rpctypes.ErrFutureRev):
		return fmt.Errorf("%s does not hold that revision (%w); try again", name, err)
	case errors.Is(err, rpctypes.ErrNoSpace) && (c.backend.Embedded || c.backend.builtIn != nil):
		return fmt.Errorf("%s is full (%w); restart with a larger --etcd-quota", name, err)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%s is full (%w); compact and defragment it, run etcdctl alarm disarm, and turn on auto-compaction", name, err)
	case isAny(err, rpctypes.ErrTooManyOps, rpctypes.ErrRequestTooLarge):
		return fmt.Errorf("%s refuses a request of this size (%w); leave its --max-txn-ops and --max-request-bytes at their defaults or above", name, err)
	case c.backend.Embedded:
		return fmt.Errorf("%s failed (%w); check the state directory's disk", name, err)
	case c.backend.builtIn != nil:
		return c.backend.builtIn.explain(err)
	case isDenial(err):
		return fmt.Errorf("%s denies access (%w); check --etcd-user, its password, and that its role may read and write the prefix %s", name, err, c.prefix)
	case errors.Is(err, errPasswordFile):
		return fmt.Errorf("cannot log in to %s (%w); put the password back in that file", name, err)
	case errors.Is(err, rpctypes.ErrCorrupt):
		return fmt.Errorf("%s has raised its corruption alarm (%w); replace the member that etcdctl alarm list names", name, err)
	case errors.Is(err, errOtherEtcd):
		return fmt.Errorf("%s is not one working etcd (%w); start the members of the right one, and stop any other or take it out of --etcd", name, err)
	case errors.Is(err, rpctypes.ErrNoLeader):
		return fmt.Errorf("%s has no quorum (%w); bring its members back, and check the network between them", name, err)
	case errors.Is(err, errLoginPending):
		return fmt.Errorf("%s is slow or unreachable (%w); wait if many hosts are logging in, or else check that it is running, --etcd and the network", name, err)
	case isAny(err, errSilent, rpctypes.ErrLeaderChanged, errDropped):
		return fmt.Errorf("%s lost a member or changed its leader (%w); snowflaked doctor shows each member", name, err)
	case errors.Is(err, errLearner):
		return fmt.Errorf("%s has no voting member that answers (%w); list the voting members in --etcd", name, err)
	case isAny(err, rpctypes.ErrTooManyRequests, rpctypes.ErrTimeout):
		return fmt.Errorf("%s is overloaded (%w); check its disk and its CPU", name, err)
	case isAny(err, context.DeadlineExceeded, errUnreachable):
		return fmt.Errorf("%s is unreachable (%w); check that it is running, --etcd, the network and the TLS settings", name, err)
	}
	return fmt.Errorf("%s failed (%w); check that it is healthy, --etcd and the TLS settings", name, err)
}

// IsCompacted reports whether a read failed because etcd no longer has its revision.
func IsCompacted(err error) bool { return isAny(err, rpctypes.ErrCompacted, rpctypes.ErrFutureRev) }
