package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"time"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// receiptLasts is the lease of a receipt, which is never renewed: a new one is taken at half time.
const receiptLasts = 10 * time.Minute

// stubCount bounds the keys under stubs/. Writers that share one can hide each other's loss, but never fake one.
const stubCount = 4096

// Writer makes updates one at a time, each exactly once. Use several for updates of unrelated names.
//
// It has a receipt key, which each of its writes compares and replaces. So of two writes that were
// sent after the same receipt, etcd applies one at most, and the receipt says which.
type Writer struct {
	registry *Registry
	stubKey  string

	key       string
	lease     record.Lease
	grantedAt time.Time
	era       string
	revision  int64 // of the receipt as last seen; 0 before the first write
	serial    int64
	// stubRevision is that of the first acknowledged write with this receipt, or 0.
	stubRevision int64
}

// NewWriter returns a Writer, which sends nothing until it is used.
func (r *Registry) NewWriter() *Writer {
	return &Writer{registry: r, stubKey: fmt.Sprintf("%sstubs/%03x", r.prefix, mathrand.IntN(stubCount))}
}

// hasReceipt is false if the last receipt is old, lost, or of an earlier era.
func (w *Writer) hasReceipt(era string) bool {
	return w.lease != 0 && w.era == era && time.Since(w.grantedAt) < receiptLasts/2
}

func (w *Writer) takeReceipt(ctx context.Context, era string) error {
	askedAt := time.Now()
	lease, err := w.registry.Grant(ctx, receiptLasts)
	if err == nil {
		*w = Writer{registry: w.registry, stubKey: w.stubKey, key: w.registry.prefix + "receipts/" + rand.Text(), lease: lease, grantedAt: askedAt, era: era}
	}
	return err
}

func (w *Writer) guard() clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(w.key), "=", w.revision)
}

// next returns the put of a receipt that no other write has.
func (w *Writer) next() clientv3.Op {
	w.serial++
	return clientv3.OpPut(w.key, strconv.FormatInt(w.serial, 10), clientv3.WithLease(clientv3.LeaseID(w.lease)))
}

// appendReceipt appends what a write of counters leaves as proof of itself.
func (w *Writer) appendReceipt(ops []clientv3.Op) []clientv3.Op {
	if w.stubRevision == 0 {
		ops = append(ops, clientv3.OpPut(w.stubKey, ""))
	}
	return append(ops, w.next())
}

// applied takes the revision of a write that had appendReceipt's operations.
func (w *Writer) applied(revision int64) lastWrite {
	w.revision, w.stubRevision = revision, cmp.Or(w.stubRevision, revision)
	return lastWrite{receiptKey: w.key, revision: revision, stubKey: w.stubKey, stubRevision: w.stubRevision}
}

// learn takes the receipt as a failed transaction found it.
func (w *Writer) learn(found []*mvccpb.KeyValue) {
	switch receipt := versionOf(found); {
	case receipt.Revision == w.revision:
	case !receipt.Exists():
		// A revoked lease takes it away too. The next read of the cluster tells which it was.
		w.registry.witness.distrust()
		w.lease = 0
	case receipt.Revision < w.revision:
		w.registry.ReportLoss(w.era, fmt.Sprintf("etcd has lost the write that it acknowledged at revision %d", w.revision))
		w.lease = 0
	default:
		w.revision = receipt.Revision // a write that was given up on has landed
	}
}

var errReceiptLost = errors.New("etcd did not answer a write, and its receipt is gone")

// settle finds out whether the write with the latest receipt was applied, and at which revision.
// If it returns 0 and no error, that write can no longer be applied.
func (w *Writer) settle(ctx context.Context) (appliedAt int64, err error) {
	doubted := strconv.FormatInt(w.serial, 10)
	response, err := etcdconn.RetryTransient(ctx, func() (*clientv3.TxnResponse, error) {
		return w.registry.txn(ctx, []clientv3.Cmp{w.guard()}, []clientv3.Op{w.next()}, []clientv3.Op{clientv3.OpGet(w.key)})
	})
	if err != nil {
		return 0, err
	}
	if response.Succeeded {
		w.revision = response.Header.Revision
		return 0, nil
	}
	found := rangesOf(response)[0]
	w.learn(found)
	switch receipt := versionOf(found); {
	case w.lease == 0 || !receipt.Exists():
		return 0, errReceiptLost
	case receipt.Value == doubted:
		return receipt.Revision, nil
	}
	return 0, nil
}
