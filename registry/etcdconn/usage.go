package etcdconn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/api"
)

// Usage is how full etcd is. If it is Estimated, etcd would not say, and UsedBytes is left for the caller to fill in.
type Usage struct {
	api.EtcdStatus
	Revision int64
}

// Usage implements Maintenance.
func (c *Conn) Usage(ctx context.Context) (Usage, error) {
	usage, err := call(ctx, c, repeatable, func(ctx context.Context, server Server) (Usage, error) {
		usage, err := c.usageOf(ctx, server)
		if member, remote := server.(*member); remote && err == nil {
			usage.LoginOff = member.ignoresLogin(ctx, c.probe())
		}
		return usage, err
	})
	usage.Embedded, usage.Members = c.backend.Embedded || c.backend.builtIn != nil, c.Members()
	if err != nil {
		return usage, err
	}
	if usage.Embedded {
		usage.QuotaBytes /= QuotaHeadroom
	} else if usage.QuotaBytes <= 0 {
		usage.QuotaBytes, usage.QuotaAssumed = c.backend.QuotaBytes, true
	}
	whole, err := c.HoldsRevision(ctx, 1)
	usage.Compacted = err == nil && !whole
	return usage, err
}

func (c *Conn) usageOf(ctx context.Context, server Server) (usage Usage, err error) {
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
func (c *Conn) usageFromGauges(ctx context.Context, member *member) (usage Usage, err error) {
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

// Members implements Maintenance.
func (c *Conn) Members() (all []api.EtcdMember) {
	members := c.members.Load()
	if members == nil {
		return nil
	}
	current := members.current.Load()
	for _, member := range members.all {
		known := api.EtcdMember{URL: member.url, InUse: member == current}
		stray := members.whyStray(member)
		if err := cmp.Or(stray, member.trouble()); err != nil {
			known.Error, known.OtherEtcd = err.Error(), stray != nil
		}
		all = append(all, known)
	}
	return all
}

// ProbeMembers implements Maintenance.
func (c *Conn) ProbeMembers(ctx context.Context) []api.EtcdMember {
	if members := c.members.Load(); members != nil {
		ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout, errNoAnswer)
		defer cancel()
		var probes sync.WaitGroup
		for _, member := range members.all {
			probes.Go(func() { _ = members.check(ctx, member) }) // it records the outcome
		}
		probes.Wait()
	}
	return c.Members()
}

// HoldsRevision implements Maintenance.
func (c *Conn) HoldsRevision(ctx context.Context, revision int64) (bool, error) {
	return call(ctx, c, repeatable, func(ctx context.Context, server Server) (bool, error) {
		_, err := server.Txn(ctx, countAt(c.prefix+"cluster", revision))
		if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
			return false, nil
		}
		return err == nil, err
	})
}

// DropHistory implements Maintenance.
func (c *Conn) DropHistory(ctx context.Context, revision int64) error {
	_, err := call(ctx, c, repeatable, func(ctx context.Context, server Server) (*pb.CompactionResponse, error) {
		return server.Compact(ctx, &pb.CompactionRequest{Revision: revision})
	})
	return err
}
