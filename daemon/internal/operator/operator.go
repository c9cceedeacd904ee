// Package operator does what an operator asks of a whole cluster: freeze, thaw, export and import.
// It runs in a daemon, or in a command that talks straight to etcd.
package operator

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry"
)

// Config is what an Operator needs.
type Config struct {
	Registry  *registry.Registry
	Counters  *counter.Engine
	Sequences *sequence.Set
	// Ready returns an error until the registry is known to be the right cluster's.
	Ready func(context.Context) error
	Now   func() time.Time
}

// Operator is safe for concurrent use.
type Operator struct {
	Config
	historyKeptAt atomic.Pointer[time.Time]
}

// New returns an Operator.
func New(config Config) *Operator { return &Operator{Config: config} }

// asRefusal gives etcd's errors the code under which a client may try again.
func asRefusal(err error) error {
	if _, refused := errors.AsType[*api.Refusal](err); refused || err == nil {
		return err
	}
	return api.Refuse(api.Unavailable, "%v", err)
}

// readFleet reads the cluster and its slots, and has them searched for lost history.
func (o *Operator) readFleet(ctx context.Context) (registry.Snapshot, error) {
	if err := o.Ready(ctx); err != nil {
		return registry.Snapshot{}, err
	}
	fleet, err := o.Registry.ListSlots(ctx)
	if err == nil && !fleet.Cluster.Version.Exists() {
		err = errors.New("the cluster's record is missing from " + o.Registry.Name())
	}
	return fleet, err
}
