package registry

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/registry/kv"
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
	Self *record.Presence
	// Updates is set if it changes counters or sequences, other than to refill etcd.
	Updates bool
	// Expected makes it cheaper for etcd, but a failure then tells nothing: etcd runs no Otherwise, and does not say whether it lacks a write.
	// The next try must go without it.
	Expected        bool
	When            []kv.Cmp
	Then, Otherwise []kv.Op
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

// send leaves no receipt.
func (r *Registry) send(ctx context.Context, when []kv.Cmp, then, otherwise []kv.Op) (*pb.TxnResponse, error) {
	response, news, err := r.exchange(ctx, &pb.TxnRequest{Compare: when, Success: then, Failure: otherwise})
	if news {
		r.session.store()
	}
	return response, err
}

// exchange leaves it to its caller to store the news, which a write does together with its receipt.
func (r *Registry) exchange(ctx context.Context, request *pb.TxnRequest) (_ *pb.TxnResponse, news bool, _ error) {
	before := r.Seen()
	response, err := r.Txn(ctx, request)
	return response, err == nil && r.session.noteRevision(before, response.Header), err
}

// fitted nests the operations of a Txn so that etcd takes it inside one that has so many comparisons.
func (t Txn) fitted(outer int) Txn {
	room := etcdMaxOps - outer
	if max(len(t.Then), len(t.Otherwise)) <= room {
		return t
	}
	nest := func(ops []kv.Op) (groups []kv.Op) {
		for group := range slices.Chunk(ops, room-MaxCompares) {
			groups = append(groups, kv.If(nil, group, nil))
		}
		return groups
	}
	t.Then, t.Otherwise = nest(t.Then), nest(t.Otherwise)
	return t
}

// Read runs gets as one linearizable snapshot.
func (r *Registry) Read(ctx context.Context, gets ...kv.Op) (Found, error) {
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
			for n, key := range get.Kvs {
				entries[n] = r.entryOf(key)
			}
			found = append(found, entries)
		}
	}
	return found
}

func (r *Registry) entryOf(found *mvccpb.KeyValue) record.Entry {
	return record.Entry{
		Path: string(found.Key[len(r.prefix):]), Value: string(found.Value),
		Puts: found.Version, Created: found.CreateRevision, Revision: found.ModRevision, Lease: record.Lease(found.Lease),
	}
}

func (r *Registry) get(path string) kv.Op { return kv.One(r.Key(path)).Get() }

func (r *Registry) getAll(folder string) kv.Op {
	return kv.Prefix(r.Key(folder)).Get()
}

func (r *Registry) put(path, value string) kv.Op { return kv.Put(r.Key(path), value, 0) }

func (r *Registry) putLeased(path, value string, lease record.Lease) kv.Op {
	return kv.Put(r.Key(path), value, lease)
}

func (r *Registry) remove(path string) kv.Op { return kv.One(r.Key(path)).Delete() }

func (r *Registry) removeAll(folder string) kv.Op {
	return kv.Prefix(r.Key(folder)).Delete()
}

// Unchanged returns the comparisons that hold while a key is as it was seen.
func (r *Registry) Unchanged(path string, seen record.Version) []kv.Cmp {
	guards := []kv.Cmp{kv.One(r.Key(path)).Revision(kv.Is, seen.Revision)}
	if seen.Exists() { // comparing the value of a missing key is always false
		guards = append(guards, kv.One(r.Key(path)).Value(kv.Is, seen.Value))
	}
	return guards
}

// createdAt holds while a key has that create revision, or with 0 while it is absent.
func (r *Registry) createdAt(path string, revision int64) kv.Cmp {
	return kv.One(r.Key(path)).Created(kv.Is, revision)
}
