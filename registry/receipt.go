package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// receiptLasts is the lease of a receipt, which is never renewed: a new one is taken at half time.
const receiptLasts = 10 * time.Minute

// Writer makes updates one at a time, each exactly once. Use several for updates of unrelated names.
//
// It has a receipt key, which each of its writes compares and replaces. So of two writes that were
// sent after the same receipt, etcd applies one at most, and the receipt says which.
type Writer struct {
	registry *Registry

	key       string
	lease     Lease
	grantedAt time.Time
	era       string
	revision  int64 // of the receipt as last seen; 0 before the first write
	serial    int64
}

// NewWriter returns a Writer, which sends nothing until it is used.
func (r *Registry) NewWriter() *Writer { return &Writer{registry: r} }

// ensureReceipt takes a new receipt if the last is old, lost, or of an earlier era.
func (w *Writer) ensureReceipt(ctx context.Context, era string) error {
	if w.lease != 0 && w.era == era && time.Since(w.grantedAt) < receiptLasts/2 {
		return nil
	}
	askedAt := time.Now()
	lease, err := w.registry.Grant(ctx, receiptLasts)
	if err == nil {
		*w = Writer{registry: w.registry, key: w.registry.prefix + "receipts/" + rand.Text(), lease: lease, grantedAt: askedAt, era: era}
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

// learn takes the receipt as a failed transaction found it.
func (w *Writer) learn(found []*mvccpb.KeyValue) {
	switch receipt := versionOf(found); {
	case receipt.Revision == w.revision:
	case !receipt.Exists():
		w.lease = 0 // a revoked lease takes it away too, so this proves no loss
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
	response, err := persist(ctx, func() (*clientv3.TxnResponse, error) {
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
