package etcdfake

import (
	"context"
	"time"

	"snowflaked/api"
	"snowflaked/registry/etcdconn"
)

// Roomy answers for an etcd that never fills, and whose one member has a right clock.
type Roomy struct{}

// Expect implements etcdconn.Etcd.
func (Roomy) Expect(uint64) {}

// Vouch implements etcdconn.Etcd.
func (Roomy) Vouch(context.Context, uint64) error { return nil }

// Usage implements etcdconn.Maintenance.
func (Roomy) Usage(context.Context) (etcdconn.Usage, error) {
	return etcdconn.Usage{EtcdStatus: api.EtcdStatus{QuotaBytes: 1 << 50}}, nil
}

// DropHistory implements etcdconn.Maintenance.
func (Roomy) DropHistory(context.Context, int64) error { return nil }

// HoldsRevision implements etcdconn.Maintenance.
func (Roomy) HoldsRevision(context.Context, int64) (bool, error) { return true, nil }

// Members implements etcdconn.Maintenance.
func (Roomy) Members() []api.EtcdMember { return nil }

// ProbeMembers implements etcdconn.Maintenance.
func (Roomy) ProbeMembers(context.Context) []api.EtcdMember { return nil }

// MemberClocks implements etcdconn.Maintenance.
func (Roomy) MemberClocks(context.Context) ([]etcdconn.MemberClock, error) {
	now := time.Now()
	return []etcdconn.MemberClock{{URL: "member", Date: now.Truncate(time.Second), Sent: now, Received: now}}, nil
}
