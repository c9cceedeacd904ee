package daemon

import (
	"context"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/fleet/quota"
	"snowflaked/daemon/internal/operator"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry"
)

// Operator freezes, thaws, exports and imports a cluster.
type Operator = operator.Operator

// Operate calls use with an Operator that works straight on etcd, as a host with no memory would.
func Operate(ctx context.Context, store *registry.Registry, clusterID string, use func(*Operator) error) error {
	store.Guard(registry.Memory{ClusterID: clusterID, Now: time.Now})
	ready := func(context.Context) error { return nil }
	// This machine's clock has been compared with no other, so it expires nothing.
	unknown := counter.Moment{Refusal: api.Refuse(api.ClockAhead, "a command that talks straight to etcd does not judge expiries")}
	engine := counter.New(counter.Config{
		Registry: store, Quota: quota.New(store), Ready: ready,
		Closed: func() *api.Refusal { return nil }, Now: func() counter.Moment { return unknown },
	})
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { engine.Run(ctx) })
	sequences := sequence.NewSet(sequence.Config{Registry: store})
	return use(operator.New(operator.Config{Registry: store, Counters: engine, Sequences: sequences, Ready: ready, Now: time.Now}))
}
