package registry

import (
	"bytes"
	"context"
	"net/url"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Cursor is a place in a listing. The zero Cursor is its start.
//
// A range costs etcd every key up to its end, whatever its limit. So a page ends where the keys stop
// sharing the prefix that the last page's keys shared, and only then is the range widened.
type Cursor struct {
	From  []byte `json:"from,omitempty"`
	Depth int    `json:"depth,omitempty"` // the length of that prefix
	Done  bool   `json:"done,omitempty"`
}

// PageKeys is how many keys a page reads: far more than one counter can have.
const PageKeys = 1000

// page reads the next keys under a prefix and before last, at a revision or with 0 at the latest.
// It returns none only at the end, and never parts a counter from its parts.
func (r *Registry) page(ctx context.Context, prefix, last string, at Cursor, revision int64) ([]*mvccpb.KeyValue, Cursor, error) {
	from, depth := max(prefix, string(at.From)), at.Depth
	for widening := 1; from < last; widening *= 2 {
		depth = min(max(depth, len(prefix)), len(from))
		end := min(clientv3.GetPrefixRangeEnd(from[:depth]), last)
		found, err := r.read(ctx, clientv3.OpGet(from, clientv3.WithRange(end), clientv3.WithLimit(PageKeys+1), clientv3.WithRev(revision)))
		if err != nil {
			return nil, at, err
		}
		keys := found[0]
		if len(keys) > PageKeys {
			next := recordKey(keys[PageKeys].Key)
			for len(keys) > 1 && bytes.Equal(recordKey(keys[len(keys)-1].Key), next) {
				keys = keys[:len(keys)-1]
			}
			return keys, Cursor{From: next, Depth: sharedLength(keys[0].Key, next)}, nil
		}
		from, depth = end, depth-widening
		if len(keys) > 0 {
			return keys, Cursor{From: []byte(from), Depth: depth, Done: from >= last}, nil
		}
	}
	return nil, Cursor{Done: true}, nil
}

// recordKey returns the key of the record that a key is, or is a part of.
func recordKey(key []byte) []byte {
	record, _, _ := bytes.Cut(key, []byte(partPrefix))
	return record
}

func sharedLength(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// ListCounters returns a page of the counters whose names begin with an ASCII prefix,
// as they were at a revision, or with 0 as they are.
func (r *Registry) ListCounters(ctx context.Context, prefix CounterKey, at Cursor, revision int64) (page []Counter, next Cursor, err error) {
	start := r.counterKey(prefix)
	keys, next, err := r.page(ctx, start, clientv3.GetPrefixRangeEnd(start), at, revision)
	for len(keys) > 0 {
		record, count := recordKey(keys[0].Key), 1
		for count < len(keys) && bytes.Equal(recordKey(keys[count].Key), record) {
			count++
		}
		name, badName := url.PathUnescape(string(record[len(r.folder(prefix.Space)):]))
		if counter := counterOf(CounterKey{prefix.Space, name}, string(record), keys[:count]); badName == nil && counter.Exists {
			page = append(page, counter)
		}
		keys = keys[count:]
	}
	return page, next, err
}

// KeepHistory asks the daemons to compact nothing for a while, so that an export can read one revision.
func (r *Registry) KeepHistory(ctx context.Context, lasting time.Duration) error {
	lease, err := r.Grant(ctx, lasting)
	if err == nil {
		_, err = r.txn(ctx, nil, []clientv3.Op{clientv3.OpPut(r.prefix+"exporting/latest", "{}", clientv3.WithLease(clientv3.LeaseID(lease)))}, nil)
	}
	return err
}
