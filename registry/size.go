package registry

import (
	"context"
	"time"

	"snowflaked/registry/kv"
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
	return r.count(ctx, kv.Prefix(r.prefix))
}

func (r *Registry) count(ctx context.Context, keys kv.Keys) (int64, error) {
	response, err := r.send(ctx, nil, []kv.Op{keys.Count()}, nil)
	if err != nil {
		return 0, err
	}
	return response.Responses[0].GetResponseRange().Count, nil
}
