package registry_test

import (
	"fmt"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

func TestPruningTakesTheOldestReceiptsAndSaysWhichTheyMayBe(t *testing.T) {
	t.Parallel()
	const ended, kept = 16_500, 16_384
	etcd, store := etcdtest.StartWithRecord(t)
	etcd.Do(clientv3.OpPut(prefix+record.EraKey, record.Encode(record.Era{ID: "first"})))
	etcd.Do(clientv3.OpPut(prefix+record.ListFolder+"00000", "{}"))
	puts := make([]kv.Op, ended)
	for n := range puts {
		puts[n] = kv.Put(fmt.Sprintf("%s%s%05d/0", prefix, record.ReceiptsFolder, n), "", 0)
	}
	// The first group is the oldest. It has the listed process, and as many others as must go.
	for _, group := range slices.Concat([][]kv.Op{puts[:ended-kept+1]}, slices.Collect(slices.Chunk(puts[ended-kept+1:], registry.MaxOps))) {
		_, err := store.Write(t.Context(), registry.Txn{Then: group})
		check(t, err)
	}
	check(t, store.PruneReceipts(t.Context(), list(t, store).Cluster))

	receipts, err := store.ReadReceipts(t.Context(), "first")
	check(t, err)
	pruned := list(t, store).Cluster.Pruned
	if want := fmt.Sprintf("%05d", ended-kept); pruned.Identity != want || len(receipts) != kept+1 || receipts["00000/0"].Puts != 1 {
		t.Errorf("%d receipts are left, and the record is %+v", len(receipts), pruned)
	}
	if pruned.Identity >= store.Identity() {
		t.Errorf("%s may be taken for a pruned process", store.Identity())
	}
}
