package registry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

// Usage is how full etcd is. If it is Estimated, etcd would not say, and UsedBytes is left for the caller to fill in.
type Usage struct {
	api.EtcdStatus
	Revision int64
}

// Usage asks a member for its version, its alarms and how full it is.
func (r *Registry) Usage(ctx context.Context) (Usage, error) {
	usage, err := call(ctx, r.connection, repeatable, r.connection.usageOf)
	usage.Embedded, usage.Members = r.backend.Embedded, r.Members()
	if err != nil {
		return usage, err
	}
	if usage.Embedded { // the server's own quota is only a backstop
		usage.QuotaBytes = r.backend.QuotaBytes
	} else if usage.QuotaBytes <= 0 {
		usage.QuotaBytes, usage.QuotaAssumed = r.backend.QuotaBytes, true
	}
	whole, err := r.holdsRevision(ctx, 1)
	usage.Compacted = err == nil && !whole
	return usage, err
}

func (c *connection) usageOf(ctx context.Context, server Server) (usage Usage, err error) {
	status, err := server.Status(ctx, &pb.StatusRequest{})
	member, remote := server.(*member)
	if remote && errors.Is(err, rpctypes.ErrPermissionDenied) {
		return c.usageFromGauges(ctx, member)
	} else if err != nil {
		return usage, err
	}
	usage.Revision, usage.Version, usage.QuotaBytes = status.Header.Revision, status.Version, status.DbSizeQuota
	// Pages freed by compaction are reused, so it is the part in use that leads to the quota.
	usage.UsedBytes, usage.FileBytes = cmp.Or(status.DbSizeInUse, status.DbSize), status.DbSize
	usage.Alarms = slices.DeleteFunc(status.Errors, func(text string) bool { return !strings.Contains(text, "alarm:") })
	if remote && usage.QuotaBytes == 0 { // before 3.6
		gauges, _ := c.gauges.read(ctx, member, usage.Revision, func(gauges, int64) bool { return false }) // zero if hidden
		usage.QuotaBytes = gauges.quotaBytes
	}
	return usage, context.Cause(ctx)
}

// usageFromGauges is for etcd 3.6.0 to 3.6.11, which keep Status for root.
func (c *connection) usageFromGauges(ctx context.Context, member *member) (usage Usage, err error) {
	read, err := member.Txn(ctx, c.probe())
	if err != nil {
		return usage, err
	}
	usage.Revision = read.Header.Revision
	// An old reading serves while even the largest transactions could not have filled etcd to a third since.
	const maxRevisionBytes = 200 << 10
	gauges, _ := c.gauges.read(ctx, member, usage.Revision, func(old gauges, revisionsSince int64) bool { // zero if hidden
		return old.usedBytes+revisionsSince*maxRevisionBytes > old.quotaBytes/3
	})
	usage.Version, usage.QuotaBytes, usage.UsedBytes, usage.FileBytes = gauges.version, gauges.quotaBytes, gauges.usedBytes, gauges.fileBytes
	usage.Estimated, usage.AlarmsHidden = usage.UsedBytes == 0, true
	return usage, context.Cause(ctx)
}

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
	response, err := r.txn(ctx, nil, []clientv3.Op{clientv3.OpGet(key, span, clientv3.WithCountOnly())}, nil)
	if err != nil {
		return 0, err
	}
	return response.Responses[0].GetResponseRange().Count, nil
}

// Members returns what is known of each member of an external etcd. A working daemon learns it anew each minute.
func (r *Registry) Members() (all []api.EtcdMember) {
	if r.connection == nil || r.connection.members == nil {
		return nil
	}
	current := r.connection.members.current.Load()
	for _, member := range r.connection.members.all {
		known := api.EtcdMember{URL: member.url, InUse: member == current}
		if err := member.trouble(); err != nil {
			known.Error = err.Error()
		}
		all = append(all, known)
	}
	return all
}

// ProbeMembers asks every member now, and waits for them all.
func (r *Registry) ProbeMembers(ctx context.Context) []api.EtcdMember {
	if members := r.connection.members; members != nil {
		ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout, errNoAnswer)
		defer cancel()
		var probes sync.WaitGroup
		for _, member := range members.all {
			probes.Go(func() { _ = member.checkHealth(ctx, members.probe) }) // it records the outcome
		}
		probes.Wait()
	}
	return r.Members()
}
