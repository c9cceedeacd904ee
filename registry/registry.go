// Package registry holds everything that knows etcd: the cluster record, slots and their marks,
// and the storage of counters and sequences. It stores and compares; its callers decide.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"snowflaked/registry/etcdconn"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// DefaultPrefix is where the keys live unless the operator says otherwise.
const DefaultPrefix = "/snowflaked"

// Registry is one prefix of one etcd. It is safe for concurrent use.
type Registry struct {
	etcdconn.Etcd
	// Observe, if set before the first use, is told of every call to etcd.
	Observe func(took time.Duration, err error)

	backend   etcdconn.Backend
	kv        clientv3.KV
	prefix    string
	witness   witness
	upgradeAt atomic.Pointer[time.Time] // when the format may next be tried
}

// New returns a registry. It connects on first use, so that a daemon starts while etcd is down.
func New(backend etcdconn.Backend, prefix string) (r *Registry) {
	r = On(etcdconn.Open(backend, withSlash(prefix), func(took time.Duration, err error) {
		if r.Observe != nil {
			r.Observe(took, err)
		}
	}), backend, prefix)
	return r
}

// On returns a registry on any Etcd, such as a simulated one. Of backend it uses the name and the kind.
func On(etcd etcdconn.Etcd, backend etcdconn.Backend, prefix string) *Registry {
	return &Registry{
		Etcd: etcd, backend: backend, kv: clientv3.NewKVFromKVClient(transactions{etcd: etcd}, nil),
		prefix: withSlash(prefix), witness: witness{eraChanged: make(chan struct{}, 1)},
	}
}

func withSlash(prefix string) string { return strings.TrimRight(prefix, "/") + "/" }

// Embedded reports whether the etcd runs inside this process.
func (r *Registry) Embedded() bool { return r.backend.Embedded }

// Name identifies the etcd and the prefix.
func (r *Registry) Name() string { return r.backend.Name + " under " + r.prefix }

func (r *Registry) txn(ctx context.Context, when []clientv3.Cmp, then, otherwise []clientv3.Op) (*clientv3.TxnResponse, error) {
	if max(len(then), len(otherwise)) > maxTxnOps {
		then, otherwise = nested(then), nested(otherwise)
	}
	before := r.Seen()
	response, err := r.kv.Txn(ctx).If(when...).Then(then...).Else(otherwise...).Commit()
	if err == nil {
		r.witness.compare(before, response.Header)
	}
	return response, err
}

// maxTxnOps is etcd's default limit on the comparisons, or the operations, of a transaction.
const maxTxnOps = 128

// nested fits many operations into a transaction. etcd allows an inner one what the outer leaves of its limit.
func nested(ops []clientv3.Op) []clientv3.Op {
	const innerOps = maxTxnOps - MaxUpdateKeys - 4
	var groups []clientv3.Op
	for group := range slices.Chunk(ops, innerOps) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	return groups
}

// keySets holds the keys that each get of a transaction found.
type keySets [][]*mvccpb.KeyValue

// read runs gets as one linearizable snapshot.
func (r *Registry) read(ctx context.Context, gets ...clientv3.Op) (keySets, error) {
	response, err := r.txn(ctx, nil, gets, nil)
	if err != nil {
		return nil, err
	}
	return rangesOf(response), nil
}

// rangesOf returns what the gets of a transaction found, in order, and nothing for its other operations.
func rangesOf(response *clientv3.TxnResponse) (found keySets) {
	for _, part := range response.Responses {
		if inner := part.GetResponseTxn(); inner != nil {
			found = append(found, rangesOf((*clientv3.TxnResponse)(inner))...)
		} else if get := part.GetResponseRange(); get != nil {
			found = append(found, get.Kvs)
		}
	}
	return found
}

// Version is a key as it was read. The zero Version is an absent key.
//
// A write is guarded by the value as well as the revision, since revisions
// repeat after etcd is wiped or restored.
type Version struct {
	Revision int64
	Value    string
}

// Exists reports whether the key was there.
func (v Version) Exists() bool { return v.Revision != 0 }

func versionOf(found []*mvccpb.KeyValue) Version {
	if len(found) == 0 {
		return Version{}
	}
	return Version{Revision: found[0].ModRevision, Value: string(found[0].Value)}
}

func unchanged(key string, seen Version) []clientv3.Cmp {
	guards := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", seen.Revision)}
	if seen.Exists() { // comparing the value of a missing key is always false
		guards = append(guards, clientv3.Compare(clientv3.Value(key), "=", seen.Value))
	}
	return guards
}

// storedRecord is what encode and decode keep in etcd as JSON.
type storedRecord interface {
	Cluster | Holder | Hold | Mark | BlockHolder | counterRecord | eraRecord | hostRecord | logStamp | sweepRecord
}

func encode[Record storedRecord](record Record) string {
	// Marshal fails only for a time past the year 9999, which reads back as ErrUnreadable.
	text, _ := json.Marshal(record)
	return string(text)
}

// ErrUnreadable means that a key holds something that snowflaked did not write.
var ErrUnreadable = errors.New("unreadable record")

func decode[Record storedRecord](key string, seen Version) (record Record, err error) {
	if seen.Exists() && json.Unmarshal([]byte(seen.Value), &record) != nil {
		err = unreadable(key)
	}
	return record, err
}

func unreadable(key string) error {
	return fmt.Errorf("%w in etcd at %q; restore its value or delete the key", ErrUnreadable, key)
}

// transactions lets etcd's own client library build the requests.
type transactions struct {
	pb.KVClient // nil: the registry sends only transactions
	etcd        etcdconn.Etcd
}

func (t transactions) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	return t.etcd.Txn(ctx, request)
}
