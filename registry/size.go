package registry

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// CheckDisk returns an error if etcd's disk is known to be nearly full.
func (r *Registry) CheckDisk() error {
	if r.backend.CheckDisk == nil {
		return nil
	}
	return r.backend.CheckDisk()
}

// Remeasure makes a later Usage show the room that a compaction has freed. etcd counts freed pages
// only after further commits, and a short lease causes two that add nothing to its history.
func (r *Registry) Remeasure(ctx context.Context) {
	_, _ = r.Grant(ctx, time.Second) // failing that, the marks' writes do the same within minutes
}

// CountKeys returns how many keys there are under the prefix. It costs etcd time for each.
func (r *Registry) CountKeys(ctx context.Context) (int64, error) {
	return r.count(ctx, r.prefix, clientv3.WithPrefix())
}

func (r *Registry) count(ctx context.Context, key string, span clientv3.OpOption) (int64, error) {
	response, err := r.send(ctx, nil, []clientv3.Op{clientv3.OpGet(key, span, clientv3.WithCountOnly())}, nil)
	if err != nil {
		return 0, err
	}
	return response.Responses[0].GetResponseRange().Count, nil
}
