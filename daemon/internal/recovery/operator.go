// Package recovery keeps a cluster's data safe from the loss of etcd. A Host keeps backups and refills etcd.
// An Operator freezes, thaws, holds, exports and imports, in a daemon or in a command that talks straight to etcd.
// Package tally has the rules.
package recovery

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

// Views gives views of the cluster that have been searched for lost history; *keeper.LossDetector documents it.
type Views interface {
	Latest() record.ClusterView
	Subscribe() <-chan struct{}
	Cluster(context.Context) (record.ClusterView, error)
	Read(context.Context) (record.ClusterView, error)
	Examine(context.Context, func() (record.Snapshot, error)) (record.Snapshot, error)
}

// Config is what an Operator needs.
type Config struct {
	Registry  *registry.Registry
	Views     Views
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

// NewOperator returns an Operator.
func NewOperator(config Config) *Operator { return &Operator{Config: config} }

// asRefusal gives etcd's errors the code under which a client may try again.
func asRefusal(err error) error {
	if _, refused := errors.AsType[*api.Refusal](err); refused || err == nil {
		return err
	}
	return api.Refuse(api.Unavailable, "%v", err)
}

// readFleet reads the cluster and its slots, and has them searched for lost history.
func (o *Operator) readFleet(ctx context.Context) (record.Snapshot, error) {
	if err := o.Ready(ctx); err != nil {
		return record.Snapshot{}, err
	}
	fleet, err := o.Views.Examine(ctx, func() (record.Snapshot, error) { return o.Registry.ListSlots(ctx) })
	if err == nil && !fleet.Cluster.Version.Exists() {
		err = errors.New("the cluster's record is missing from " + o.Registry.Name())
	}
	return fleet, err
}

func (o *Operator) readCluster(ctx context.Context) (record.ClusterView, error) {
	if err := o.Ready(ctx); err != nil {
		return record.ClusterView{}, err
	}
	return o.Views.Read(ctx)
}

// awaitBackup reports whether no backup has confirmed what has been written so far. No host keeps a record of an operator's writes.
func (o *Operator) awaitBackup(ctx context.Context) (unconfirmed bool) {
	if o.Registry.Embedded() {
		return false
	}
	confirmed, _ := o.askForConfirmation(ctx)
	return !confirmed
}

// askForConfirmation fails if some host keeps a backup, and none has confirmed in time.
func (o *Operator) askForConfirmation(ctx context.Context) (confirmed bool, err error) {
	err = o.askBackups(ctx, func(view record.ClusterView, revision int64) bool {
		confirmed = tally.Confirmed(view).Revision >= revision
		return confirmed || len(view.Backups) == 0
	})
	return confirmed, err
}

// askBackups makes a write, since a command that is repeated has made none. It waits a while for a view of that era that will do.
func (c Config) askBackups(ctx context.Context, willDo func(view record.ClusterView, revision int64) bool) error {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	written, err := c.Registry.AskForBackup(ctx)
	if err != nil {
		return err
	}
	err = errors.New("no backup has confirmed it")
	retry.Pace{First: 40 * time.Millisecond, Most: 200 * time.Millisecond}.Until(ctx, func() bool {
		if view, failure := c.Views.Read(ctx); failure == nil && view.Era.ID == written.Era && willDo(view, written.Revision) {
			err = nil
		}
		return err == nil
	})
	return err
}
