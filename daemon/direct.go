package daemon

import (
	"context"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/fleet/quota"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/daemon/internal/recovery"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// Operator freezes, thaws, exports and imports a cluster.
type Operator = recovery.Operator

// Operate calls use with an Operator that works straight on etcd, as a host with no memory would.
func Operate(ctx context.Context, store *registry.Registry, clusterID string, use func(*Operator) error) error {
	views := keeper.NewLossDetector(store, time.Now)
	views.Guard(keeper.Memory{ClusterID: clusterID})
	store.Guard(registry.Memory{Doubt: views.Doubt})
	ready := func(context.Context) error { return nil }
	// This machine's clock has been compared with no other, so it expires nothing.
	unknown := counter.Moment{Refusal: api.Refuse(api.ClockAhead, "a command that talks straight to etcd does not judge expiries")}
	// It is on no list and keeps no journal, so it hands nothing out.
	closed := api.Refuse(api.Unavailable, "only a daemon hands out numbers")
	engine := counter.New(counter.Config{
		Registry: store, Views: views, Quota: quota.New(store), Ready: ready, Admit: ready, Keep: func(context.Context, counters.Updated) error { return nil },
		Closed: func(record.ClusterView) *api.Refusal { return closed }, Now: func() counter.Moment { return unknown },
	})
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { engine.Run(ctx) })
	sequences := sequence.NewSet(sequence.Config{Registry: store})
	return use(recovery.NewOperator(recovery.Config{Registry: store, Views: views, Counters: engine, Sequences: sequences, Ready: ready, Now: time.Now}))
}
