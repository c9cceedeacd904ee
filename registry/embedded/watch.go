package embedded

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
)

// Watch is in the server only while it opens, so that one which waits does not keep the server from stopping.
func (c *calls) Watch(ctx, life context.Context, from int64, ranges []kv.Watched) (etcdconn.NextEvents, error) {
	stream, err := enter(ctx, c, func() (mvcc.WatchStream, error) { return c.openWatch(ctx, from, ranges) })
	if err != nil {
		return nil, err
	}
	context.AfterFunc(life, stream.Close)
	return func() ([]*mvccpb.Event, error) {
		select {
		case <-c.stopped:
			return nil, etcdconn.ErrStopped
		case response := <-stream.Chan():
			if response.CompactRevision != 0 {
				return nil, rpctypes.ErrCompacted
			}
			return response.Events, life.Err()
		}
	}, nil
}

func (c *calls) openWatch(ctx context.Context, from int64, ranges []kv.Watched) (mvcc.WatchStream, error) {
	stream := c.server.Watchable().NewWatchStream()
	for _, keys := range ranges {
		var end []byte // the store takes nil for one key, and an empty end for no limit
		if keys.End == "\x00" {
			end = []byte{}
		} else if keys.End != "" {
			end = []byte(keys.End)
		}
		unwanted := func(event *mvccpb.Event) bool { return keys.DeletionsOnly && event.Type != mvccpb.Event_DELETE }
		if _, err := stream.Watch(ctx, clientv3.AutoWatchID, []byte(keys.Key), end, from, unwanted); err != nil {
			stream.Close()
			return nil, err
		}
	}
	return stream, nil
}
