package registry

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

var errStaleLogin = errors.New("etcd rejects a login that carries an expired token")

// stopStaleLogin breaks a loop. The client sends its expired token along with the login that is to
// replace it, etcd 3.4 rejects that login for the token, and the client answers with another login.
func stopStaleLogin(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if method == pb.Auth_Authenticate_FullMethodName && errors.Is(rpctypes.Error(err), rpctypes.ErrInvalidAuthToken) {
		return errStaleLogin
	}
	return err
}

// needsNewLogin reports whether a request was turned away unapplied, and only a new client can do
// better: a client never drops its token, and keeps its password when the file changes.
func needsNewLogin(err error) bool {
	return isAny(rpctypes.Error(err), errStaleLogin, rpctypes.ErrAuthFailed)
}
