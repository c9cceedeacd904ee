package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

var errUnreachable = errors.New("no connection")

// delivery is what gRPC knows of a request and etcd's client does not pass on.
type delivery struct {
	reached atomic.Bool            // some attempt had a connection to go out on
	failure atomic.Pointer[string] // why there was no connection
}

type deliveryKey struct{}

// noteConnection also fails a request at once while no member can be connected to.
func noteConnection(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var member peer.Peer
	err := invoke(ctx, method, request, reply, conn, append(options, grpc.Peer(&member), grpc.WaitForReady(false))...)
	if noted, ok := ctx.Value(deliveryKey{}).(*delivery); ok {
		if code := status.Code(err); member.Addr == nil && (code == codes.DeadlineExceeded || code == codes.Unavailable) {
			noted.failure.Store(new(status.Convert(err).Message()))
		} else {
			noted.reached.Store(true)
		}
	}
	return err
}

// qualify marks the failure of a request that never had a connection, and gives its cause.
func (d *delivery) qualify(err error) error {
	if failure := d.failure.Load(); err != nil && failure != nil && !d.reached.Load() {
		return unsentError{fmt.Errorf("%w: %s", errUnreachable, strings.TrimPrefix(*failure, "latest balancer error: "))}
	}
	return err
}
