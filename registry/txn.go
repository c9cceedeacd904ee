package registry

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

const (
	// etcdMaxOps is etcd's default limit on the comparisons, or the operations, of a transaction.
	// An inner transaction may have what the outer ones leave of it.
	etcdMaxOps = 128
	// A Txn may have MaxCompares comparisons, and MaxOps operations in each branch.
	MaxCompares = 102
	MaxOps      = 900
	// MaxTxnBytes of keys and values leave room under etcd's default limit of 1.5 MiB.
	MaxTxnBytes = 1 << 20
)

// Txn is a transaction that writes.
type Txn struct {
	// Self, if set, must still be this process's identity and its place on the list.
	Self            *record.Presence
	When            []clientv3.Cmp
	Then, Otherwise []clientv3.Op
}

// Result is etcd's answer to a Txn.
type Result struct {
	Applied bool
	// Write is set if it was applied.
	Write record.Write
	Found Found
}

// Found holds the keys that each get of a transaction found.
type Found [][]record.Entry

// One returns what the get of a single key found.
func (f Found) One(n int) record.Entry {
	if len(f[n]) == 0 {
		return record.Entry{}
	}
	return f[n][0]
}

// transactions lets etcd's own client library build the requests.
type transactions struct {
	pb.KVClient // nil: the registry sends only transactions
	etcd        etcdconn.Etcd
}

func (t transactions) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	return t.etcd.Txn(ctx, request)
}

// send is the only way to etcd's keys. It leaves no receipt.
func (r *Registry) send(ctx context.Context, when []clientv3.Cmp, then, otherwise []clientv3.Op) (*clientv3.TxnResponse, error) {
	before := r.Seen()
	response, err := r.kv.Txn(ctx).If(when...).Then(then...).Else(otherwise...).Commit()
	if err == nil {
		r.session.noteRevision(before, response.Header)
	}
	return response, err
}

// fitted nests the operations of a Txn so that etcd takes it inside one that has so many comparisons.
func (t Txn) fitted(outer int) Txn {
	room := etcdMaxOps - outer
	if max(len(t.Then), len(t.Otherwise)) <= room {
		return t
	}
	nest := func(ops []clientv3.Op) (groups []clientv3.Op) {
		for group := range slices.Chunk(ops, room-MaxCompares) {
			groups = append(groups, clientv3.OpTxn(nil, group, nil))
		}
		return groups
	}
	t.Then, t.Otherwise = nest(t.Then), nest(t.Otherwise)
	return t
}

// Read runs gets as one linearizable snapshot.
func (r *Registry) Read(ctx context.Context, gets ...clientv3.Op) (Found, error) {
	response, err := r.send(ctx, nil, gets, nil)
	if err != nil {
		return nil, err
	}
	return r.foundIn(response.Responses), nil
}

// foundIn returns what the gets of a transaction found, in order, and nothing for its other operations.
func (r *Registry) foundIn(responses []*pb.ResponseOp) (found Found) {
	for _, part := range responses {
		if inner := part.GetResponseTxn(); inner != nil {
			found = append(found, r.foundIn(inner.Responses)...)
		} else if get := part.GetResponseRange(); get != nil {
			entries := make([]record.Entry, len(get.Kvs))
			for n, kv := range get.Kvs {
				entries[n] = r.entryOf(kv)
			}
			found = append(found, entries)
		}
	}
	return found
}

func (r *Registry) entryOf(kv *mvccpb.KeyValue) record.Entry {
	return record.Entry{
		Path: string(kv.Key[len(r.prefix):]), Value: string(kv.Value),
		Puts: kv.Version, Created: kv.CreateRevision, Revision: kv.ModRevision, Lease: record.Lease(kv.Lease),
	}
}

func (r *Registry) get(path string) clientv3.Op { return clientv3.OpGet(r.Key(path)) }

func (r *Registry) getAll(folder string) clientv3.Op {
	return clientv3.OpGet(r.Key(folder), clientv3.WithPrefix())
}

func (r *Registry) put(path, value string) clientv3.Op { return clientv3.OpPut(r.Key(path), value) }

func (r *Registry) putLeased(path, value string, lease record.Lease) clientv3.Op {
	return clientv3.OpPut(r.Key(path), value, clientv3.WithLease(clientv3.LeaseID(lease)))
}

func (r *Registry) remove(path string) clientv3.Op { return clientv3.OpDelete(r.Key(path)) }

func (r *Registry) removeAll(folder string) clientv3.Op {
	return clientv3.OpDelete(r.Key(folder), clientv3.WithPrefix())
}

// Unchanged returns the comparisons that hold while a key is as it was seen.
func (r *Registry) Unchanged(path string, seen record.Version) []clientv3.Cmp {
	guards := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(r.Key(path)), "=", seen.Revision)}
	if seen.Exists() { // comparing the value of a missing key is always false
		guards = append(guards, clientv3.Compare(clientv3.Value(r.Key(path)), "=", seen.Value))
	}
	return guards
}

// createdAt holds while a key has that create revision, or with 0 while it is absent.
func (r *Registry) createdAt(path string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(r.Key(path)), "=", revision)
}
