// Package kv spells the parts of a transaction as etcd's own messages.
// The builders of etcd's client copy each part several times, which took a third of a busy host's allocations.
package kv

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/registry/record"
)

// Op is an operation, and Cmp a comparison. Neither is changed once it is made, so requests may share them.
type (
	Op  = *pb.RequestOp
	Cmp = *pb.Compare
)

// Keys is those from Key up to End, which is left out. With no End it is the one key.
type Keys struct{ Key, End string }

// Watched is keys that a watch follows.
type Watched struct {
	Keys
	DeletionsOnly bool
}

// One returns a single key.
func One(key string) Keys { return Keys{Key: key} }

// Prefix returns the keys that begin so.
func Prefix(prefix string) Keys { return Keys{prefix, clientv3.GetPrefixRangeEnd(prefix)} }

// Get reads the keys.
func (k Keys) Get() Op { return k.GetWith(&pb.RangeRequest{}) }

// GetWith reads the keys with the options of a request, which it takes over.
func (k Keys) GetWith(request *pb.RangeRequest) Op {
	request.Key, request.RangeEnd = k.bytes()
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: request}}
}

// Count counts the keys.
func (k Keys) Count() Op { return k.GetWith(&pb.RangeRequest{CountOnly: true}) }

// Delete removes the keys.
func (k Keys) Delete() Op {
	key, end := k.bytes()
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key, RangeEnd: end}}}
}

// bytes returns a nil end for one key, since an embedded etcd takes an empty one for the last of all keys.
func (k Keys) bytes() (key, end []byte) {
	if k.End != "" {
		end = []byte(k.End)
	}
	return []byte(k.Key), end
}

// Put sets a key, under a lease unless that is 0.
func Put(key, value string, lease record.Lease) Op {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: int64(lease)}}}
}

// If is a transaction within another.
func If(when []Cmp, then, otherwise []Op) Op {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Compare: when, Success: then, Failure: otherwise}}}
}

// How a key's number or value must compare.
const (
	Is    = pb.Compare_EQUAL
	Above = pb.Compare_GREATER
	Below = pb.Compare_LESS
)

// Revision compares the last change of each key. An absent key has 0, here and in Created and Puts.
func (k Keys) Revision(result pb.Compare_CompareResult, revision int64) Cmp {
	return k.compare(&pb.Compare{Result: result, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}})
}

// Created compares the revision at which each key was created.
func (k Keys) Created(result pb.Compare_CompareResult, revision int64) Cmp {
	return k.compare(&pb.Compare{Result: result, Target: pb.Compare_CREATE, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: revision}})
}

// Puts compares how often each key has been put since then.
func (k Keys) Puts(result pb.Compare_CompareResult, puts int64) Cmp {
	return k.compare(&pb.Compare{Result: result, Target: pb.Compare_VERSION, TargetUnion: &pb.Compare_Version{Version: puts}})
}

// Value compares each key's value. It never holds for an absent key.
func (k Keys) Value(result pb.Compare_CompareResult, value string) Cmp {
	return k.compare(&pb.Compare{Result: result, Target: pb.Compare_VALUE, TargetUnion: &pb.Compare_Value{Value: []byte(value)}})
}

func (k Keys) compare(cmp *pb.Compare) Cmp {
	cmp.Key, cmp.RangeEnd = k.bytes()
	return cmp
}
