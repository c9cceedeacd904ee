package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/daemon/exportfile"
	"snowflaked/registry"
)

// operator is the local daemon, or etcd itself.
type operator interface {
	exportfile.Cluster
	Freeze(ctx context.Context, note string, moving bool) (api.Freeze, error)
	Thaw(ctx context.Context, skip int64, pattern string) (api.Thawed, error)
}

type operatorFlags struct {
	socket    *socketFlag
	etcd      *etcdFlags
	clusterID string
	// newLayout, if set, gives the layout with which a missing cluster is created.
	newLayout func() api.Layout
}

func defineOperator(flags *pflag.FlagSet) *operatorFlags {
	o := &operatorFlags{socket: defineSocket(flags), etcd: defineEtcd(flags)}
	clusterIDFlag(flags, &o.clusterID)
	return o
}

// use calls act on the cluster that --etcd names, or else on the local daemon's.
func (o *operatorFlags) use(ctx context.Context, act func(operator) error) error {
	store, err := o.etcd.open()
	if err != nil {
		return err
	}
	if store == nil {
		return o.useDaemon(ctx, act)
	}
	defer store.Close()
	cluster, err := o.findCluster(ctx, store)
	if err != nil {
		return err
	}
	return daemon.Operate(ctx, store, cluster.ID, func(direct *daemon.Operator) error { return act(direct) })
}

func (o *operatorFlags) useDaemon(ctx context.Context, act func(operator) error) error {
	if o.clusterID != "" {
		status, err := o.socket.status(ctx)
		if err != nil {
			return err
		} else if !strings.EqualFold(status.ClusterID, o.clusterID) {
			return fmt.Errorf("the daemon's cluster has id %q, but --cluster-id is %q", status.ClusterID, o.clusterID)
		}
	}
	local := o.socket.client(briefly)
	defer local.Close()
	return act(local)
}

func (o *operatorFlags) findCluster(ctx context.Context, store *registry.Registry) (registry.ClusterView, error) {
	cluster, err := store.ReadCluster(ctx)
	if err == nil {
		err = cluster.CheckID(o.clusterID, store.Name())
	}
	if err != nil || cluster.Version.Exists() {
		return cluster, err
	}
	var layout api.Layout
	if o.newLayout != nil {
		layout = o.newLayout()
	}
	if layout.IsZero() {
		return cluster, noCluster(store)
	}
	if err := createCluster(ctx, store, layout); err != nil {
		return cluster, err
	}
	return store.ReadCluster(ctx)
}

func noCluster(store *registry.Registry) error {
	return fmt.Errorf("there is no cluster in %s; check --etcd and --etcd-prefix", store.Name())
}

func createCluster(ctx context.Context, store *registry.Registry, layout api.Layout) error {
	id := strings.ToLower(rand.Text())
	fmt.Fprintf(os.Stderr, "there is no cluster in %s yet; creating one with layout %s and id %s\n", store.Name(), layout, id)
	return store.CreateCluster(ctx, id, layout, daemon.DefaultLeaseTTL)
}
