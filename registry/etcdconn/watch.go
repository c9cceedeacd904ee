package etcdconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"snowflaked/registry/kv"
)

// NextEvents waits for the next events of a watch. It may return none.
type NextEvents func() ([]*mvccpb.Event, error)

// Watch implements Etcd. Only its opening counts as a call.
func (c *Conn) Watch(ctx context.Context, from int64, ranges []kv.Watched, deliver func(events []*mvccpb.Event) (done bool)) error {
	life, end := context.WithCancel(ctx)
	defer end()
	next, err := call(ctx, c, repeatable, func(ctx context.Context, server Server) (NextEvents, error) {
		next, err := server.Watch(ctx, life, from, ranges)
		if !errors.Is(err, rpctypes.ErrPermissionDenied) {
			return next, err
		}
		// Older etcds also say this of a stale token, which a transaction replaces.
		if _, err := server.Txn(ctx, c.probe()); err != nil {
			return nil, err
		}
		return server.Watch(ctx, life, from, ranges)
	})
	if err != nil {
		return err
	}
	for {
		events, err := next()
		if err != nil || len(events) > 0 && deliver(events) {
			return c.explain(err)
		}
	}
}

// Watch implements Server.
func (m *member) Watch(ctx, life context.Context, from int64, ranges []kv.Watched) (next NextEvents, err error) {
	token, err := m.loggedIn(ctx, func(ctx context.Context) error {
		next, err = m.openWatch(ctx, life, from, ranges)
		return err
	})
	if err == nil {
		token.noteAccepted()
	}
	return next, err
}

func (m *member) openWatch(ctx, life context.Context, from int64, ranges []kv.Watched) (NextEvents, error) {
	headers, _ := metadata.FromOutgoingContext(ctx)
	life, end := context.WithCancelCause(metadata.NewOutgoingContext(life, headers))
	defer context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })()
	turn := m.turn.Load()
	forget := context.AfterFunc(turn, func() { end(context.Cause(turn)) })
	context.AfterFunc(life, func() { forget() })

	stream, err := m.sendWatch(life, from, ranges)
	if err != nil {
		end(err)
		return nil, err
	}
	next := func() ([]*mvccpb.Event, error) {
		response := &pb.WatchResponse{}
		if err := stream.RecvMsg(response); err != nil {
			return nil, translate(life, err)
		}
		if err := m.group.checkAnswer(response.Header); err != nil {
			return nil, err
		}
		return response.Events, whyCanceled(response)
	}
	// etcd confirms a watch before it sends any of its events.
	if _, err := next(); err != nil {
		end(err)
		return nil, err
	}
	return next, nil
}

func (m *member) sendWatch(ctx context.Context, from int64, ranges []kv.Watched) (grpc.ClientStream, error) {
	var requests []*pb.WatchRequest
	for _, keys := range ranges {
		create := &pb.WatchCreateRequest{Key: []byte(keys.Key), RangeEnd: []byte(keys.End), StartRevision: from}
		if keys.DeletionsOnly {
			create.Filters = []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_NOPUT}
		}
		requests = append(requests, &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
	}
	return openStream(ctx, m, pb.Watch_Watch_FullMethodName, requests...)
}

// whyCanceled returns nil for a watch that goes on.
func whyCanceled(response *pb.WatchResponse) error {
	if response.CompactRevision != 0 {
		return rpctypes.ErrCompacted
	}
	if !response.Canceled {
		return nil
	}
	for _, known := range []error{rpctypes.ErrPermissionDenied, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty} {
		if strings.HasSuffix(response.CancelReason, known.Error()) {
			return known
		}
	}
	return fmt.Errorf("it ended a watch: %q", response.CancelReason)
}
