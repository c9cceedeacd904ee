package quota_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/daemon/internal/fleet/quota"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const quotaBytes = 100 << 20

// slowEtcd holds only our keys. It takes its time to tell its size, and a compaction frees nothing.
type slowEtcd struct {
	etcdconn.Etcd
	usedPercent, delay, measurements atomic.Int64
}

func (e *slowEtcd) Usage(ctx context.Context) (etcdconn.Usage, error) {
	e.measurements.Add(1)
	retry.Sleep(ctx, time.Duration(e.delay.Load()))
	return etcdconn.Usage{Revision: 100, EtcdStatus: api.EtcdStatus{QuotaBytes: quotaBytes, UsedBytes: e.usedPercent.Load() << 20}}, ctx.Err()
}

func (*slowEtcd) Grant(context.Context, time.Duration) (record.Lease, error) { return 1, nil }

func (*slowEtcd) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	if request.Success[0].GetRequestRange().GetCountOnly() {
		return etcdfake.New(func() time.Duration { return 0 }).Txn(ctx, request)
	}
	<-ctx.Done() // a compaction never gets further
	return nil, ctx.Err()
}

func TestCheckMeasuresOnceAndLeavesAWriteItsTime(t *testing.T) {
	for name, test := range map[string]struct {
		usedPercent int64
		delay       time.Duration
	}{
		"a compaction that does not end": {usedPercent: 80},
		"a size that does not come":      {usedPercent: 10, delay: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				etcd := &slowEtcd{Etcd: etcdfake.New(func() time.Duration { return 0 })}
				guard := quota.New(registry.On(etcd, etcdconn.Backend{Compact: true}, registry.DefaultPrefix))
				defer guard.Wait()
				guard.Refresh(t.Context())
				etcd.usedPercent.Store(test.usedPercent)
				etcd.delay.Store(int64(test.delay))
				guard.Spend(1, quotaBytes/10)

				start := time.Now()
				full, _ := guard.Check(t.Context())
				if took, measured := time.Since(start), etcd.measurements.Load()-1; full == nil || measured != 1 || took+etcdconn.CallTimeout > 4*time.Second {
					t.Errorf("got %v after %v and %d measurements", full, took, measured)
				}
			})
		})
	}
}
