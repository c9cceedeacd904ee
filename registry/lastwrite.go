package registry

import (
	"context"
	"fmt"

	"snowflaked/registry/etcdconn"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// An etcd that has lost its tail can outgrow a host's revision and log index before the host looks,
// if others write to it. So every read of the cluster also checks the receipt of the host's last write.

// lastWrite is an acknowledged write of counters. The zero lastWrite is none.
type lastWrite struct {
	receiptKey string
	revision   int64
	// stubKey has no lease, and was put at stubRevision with the receipt's first write.
	// It tells a receipt that etcd lost from one whose lease has ended.
	stubKey      string
	stubRevision int64
}

// gets returns the reads that evidence takes.
func (w lastWrite) gets() []clientv3.Op {
	if w.revision == 0 {
		return nil
	}
	return []clientv3.Op{clientv3.OpGet(w.receiptKey), clientv3.OpGet(w.stubKey)}
}

// evidence returns "" unless etcd has lost the write. found must have been read after it was acknowledged.
func (w lastWrite) evidence(found keySets) string {
	if w.revision == 0 {
		return ""
	}
	receipt, stub := versionOf(found[0]), versionOf(found[1])
	if receipt.Exists() && receipt.Revision < w.revision || !receipt.Exists() && stub.Revision < w.stubRevision {
		return fmt.Sprintf("etcd has lost the write that it acknowledged at revision %d", w.revision)
	}
	return ""
}

// verifyWrite reports a loss if etcd no longer has a write of that era.
func (r *Registry) verifyWrite(ctx context.Context, era string, write lastWrite) error {
	found, err := etcdconn.RetryTransient(ctx, func() (keySets, error) { return r.read(ctx, write.gets()...) })
	if err != nil {
		return err
	}
	if evidence := write.evidence(found); evidence != "" {
		r.ReportLoss(era, evidence)
	}
	return nil
}

// noteWrite keeps the latest write. etcd loses only a tail, so that one stands for all before it.
func (w *witness) noteWrite(era string, write lastWrite) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if era == w.memory.Seen.Era && write.revision > w.lastWrite.revision {
		w.lastWrite = write
	}
}
