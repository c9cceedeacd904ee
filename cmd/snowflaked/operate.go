package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/daemon/exportfile"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// operator is the local daemon, or etcd itself.
type operator interface {
	exportfile.Cluster
	Freeze(ctx context.Context, note string, moving bool) (api.Freeze, error)
	EndFreeze(ctx context.Context, request api.ThawRequest) (api.Thawed, error)
	Hold(ctx context.Context, request api.HoldRequest) (api.Held, error)
	Unhold(ctx context.Context, request api.UnholdRequest) (api.Unheld, error)
}

type operatorFlags struct {
	socket    *socketFlag
	etcd      *etcdFlags
	clusterID string
	// source is the header of the file to import, if any. A missing cluster is created for it.
	source exportfile.Record
	// fit, if set, may refuse the command on seeing the cluster's layout.
	fit func(api.Layout) error
	// create, if set, is called where there is no cluster yet.
	create func(*registry.Registry) error
}

func defineOperator(flags *pflag.FlagSet) *operatorFlags {
	o := &operatorFlags{socket: defineSocket(flags), etcd: defineEtcd(flags)}
	clusterIDFlag(flags, &o.clusterID)
	return o
}

// use calls act on the cluster that --etcd or --join names, or else on the local daemon's.
func (o *operatorFlags) use(ctx context.Context, act func(operator) error) error {
	store, err := o.etcd.open()
	if err != nil {
		return err
	}
	if store == nil {
		return o.useDaemon(ctx, act)
	}
	defer store.Close()
	cluster, created, err := o.findCluster(ctx, store)
	if err == nil && o.fit != nil {
		err = o.fit(cluster.Layout)
	}
	if err != nil {
		return err
	}
	return daemon.Operate(ctx, store, cluster.ID, func(direct *daemon.Operator) error {
		if o.source.Type == "" {
			return act(direct)
		}
		frozen, err := direct.Fill(ctx, o.source, created, func() error { return act(direct) })
		if frozen != "" {
			fmt.Fprintln(os.Stderr, stillFrozen(frozen))
		}
		return err
	})
}

func stillFrozen(reason record.Reason) string {
	const closed = "the new cluster is frozen and admits no daemon"
	if reason == record.ByHand {
		return closed + ", as it was also frozen by hand; to end that, run: snowflaked thaw --etcd URL"
	}
	if reason == record.Filling {
		return closed + " until the import of a new export has run without a problem; to go on without that, run: snowflaked thaw --skip N --etcd URL"
	}
	return closed + ", as the old one may have handed out more numbers since the export; choose N above what any one counter or sequence " +
		"can have gained since then, and run: snowflaked thaw --skip N --etcd URL"
}

// warnIfUnconfirmed follows a change that no host keeps a record of.
func warnIfUnconfirmed(unconfirmed bool) {
	if unconfirmed {
		fmt.Fprintln(os.Stderr, "no host's backup has confirmed this, so repeat it if etcd is lost before one has; snowflaked slots shows the backups")
	}
}

func (o *operatorFlags) useDaemon(ctx context.Context, act func(operator) error) error {
	if o.clusterID != "" || o.fit != nil {
		status, err := o.socket.status(ctx)
		switch {
		case err != nil:
		case o.clusterID != "" && !strings.EqualFold(status.ClusterID, o.clusterID):
			err = fmt.Errorf("the daemon's cluster has id %q, but --cluster-id is %q", status.ClusterID, o.clusterID)
		case o.fit != nil && !status.Layout.IsZero():
			err = o.fit(status.Layout)
		}
		if err != nil {
			return err
		}
	}
	local := o.socket.client(briefly)
	defer local.Close()
	return act(local)
}

func (o *operatorFlags) findCluster(ctx context.Context, store *registry.Registry) (cluster record.ClusterView, created bool, err error) {
	// No daemon may take a slot before the marks are in. The thaw after the import ends the wait.
	const settling = 7 * 24 * time.Hour
	if cluster, err = store.ReadCluster(ctx); err == nil {
		err = cluster.CheckID(o.clusterID, store.Name())
	}
	if err != nil || cluster.Version.Exists() {
		return cluster, false, err
	}
	switch {
	case o.create != nil:
		err = o.create(store)
	case o.source.Layout.IsZero():
		return cluster, false, noCluster(store)
	default:
		err = createCluster(ctx, store, o.source.Layout, settling)
	}
	if err == nil {
		cluster, err = store.ReadCluster(ctx)
	}
	return cluster, true, err
}

func noCluster(store *registry.Registry) error {
	return fmt.Errorf("there is no cluster in %s; check --etcd or --join, and --etcd-prefix", store.Name())
}

func createCluster(ctx context.Context, store *registry.Registry, layout api.Layout, settling time.Duration) error {
	id := strings.ToLower(rand.Text())
	fmt.Fprintf(os.Stderr, "there is no cluster in %s yet; creating one with layout %s and id %s\n", store.Name(), layout, id)
	return store.CreateCluster(ctx, id, layout, settling)
}
