package etcdfake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const maxTxnOps = 128

var errUnsupported = errors.New("the fake etcd neither sorts a range nor keeps a key's value or lease in a put")

// Txn implements etcdconn.Etcd. The keys in its response must not be changed.
func (e *Etcd) Txn(_ context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	e.expireLeases()
	if err := checkSize(request, maxTxnOps); err != nil {
		return nil, err
	}
	changes, err := changesOf(request)
	if err != nil {
		return nil, err
	}
	if len(changes.puts)+len(changes.deletes) > 0 {
		e.logIndex++
	}
	// Every comparison, however deeply nested, is made before anything is applied.
	chosen := e.choose(request)
	if err := e.check(chosen); err != nil {
		return nil, err
	}
	response := e.apply(chosen)
	e.commit()
	response.Header = e.header()
	return response, nil
}

func checkSize(request *pb.TxnRequest, limit int) error {
	size := max(len(request.Compare), len(request.Success), len(request.Failure))
	if size > limit {
		return rpctypes.ErrTooManyOps
	}
	for _, ops := range [][]*pb.RequestOp{request.Success, request.Failure} {
		for _, op := range ops {
			if nested := op.GetRequestTxn(); nested != nil {
				if err := checkSize(nested, limit-size); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// changes is what some operations may write.
type changes struct {
	puts    [][]byte
	deletes []*pb.DeleteRangeRequest
}

func (c changes) touches(key []byte) bool {
	return slices.ContainsFunc(c.puts, func(put []byte) bool { return bytes.Equal(put, key) }) ||
		slices.ContainsFunc(c.deletes, func(d *pb.DeleteRangeRequest) bool { return inRange(key, d.Key, d.RangeEnd) })
}

func (c changes) with(more changes) changes {
	return changes{append(c.puts, more.puts...), append(c.deletes, more.deletes...)}
}

// changesOf fails if either branch could put a key that it also puts or deletes elsewhere.
func changesOf(request *pb.TxnRequest) (all changes, err error) {
	for _, ops := range [][]*pb.RequestOp{request.Success, request.Failure} {
		var branch changes
		for _, op := range ops {
			var next changes
			switch op := op.Request.(type) {
			case *pb.RequestOp_RequestPut:
				next.puts = [][]byte{op.RequestPut.Key}
			case *pb.RequestOp_RequestDeleteRange:
				next.deletes = []*pb.DeleteRangeRequest{op.RequestDeleteRange}
			case *pb.RequestOp_RequestTxn:
				if next, err = changesOf(op.RequestTxn); err != nil {
					return all, err
				}
			}
			if slices.ContainsFunc(next.puts, branch.touches) || slices.ContainsFunc(branch.puts, next.touches) {
				return all, rpctypes.ErrDuplicateKey
			}
			branch = branch.with(next)
		}
		all = all.with(branch)
	}
	return all, nil
}

// path is the branch that a transaction takes. nested has an entry for each of its operations.
type path struct {
	succeeded bool
	ops       []*pb.RequestOp
	nested    []path
}

func (e *Etcd) choose(request *pb.TxnRequest) path {
	chosen := path{succeeded: true, ops: request.Success}
	if slices.ContainsFunc(request.Compare, e.fails) {
		chosen = path{ops: request.Failure}
	}
	chosen.nested = make([]path, len(chosen.ops))
	for n, op := range chosen.ops {
		if nested := op.GetRequestTxn(); nested != nil {
			chosen.nested[n] = e.choose(nested)
		}
	}
	return chosen
}

func (e *Etcd) fails(c *pb.Compare) bool {
	found := e.find(c.Key, c.RangeEnd, 0)
	if len(found) == 0 {
		return c.Target == pb.Compare_VALUE || !holds(c, &mvccpb.KeyValue{})
	}
	return slices.ContainsFunc(found, func(kv *mvccpb.KeyValue) bool { return !holds(c, kv) })
}

func holds(c *pb.Compare, kv *mvccpb.KeyValue) bool {
	var order int
	switch c.Target {
	case pb.Compare_VALUE:
		order = bytes.Compare(kv.Value, c.GetValue())
	case pb.Compare_VERSION:
		order = cmp.Compare(kv.Version, c.GetVersion())
	case pb.Compare_CREATE:
		order = cmp.Compare(kv.CreateRevision, c.GetCreateRevision())
	case pb.Compare_MOD:
		order = cmp.Compare(kv.ModRevision, c.GetModRevision())
	case pb.Compare_LEASE:
		order = cmp.Compare(kv.Lease, c.GetLease())
	}
	switch c.Result {
	case pb.Compare_EQUAL:
		return order == 0
	case pb.Compare_GREATER:
		return order > 0
	case pb.Compare_LESS:
		return order < 0
	default:
		return order != 0
	}
}

// check finds what makes etcd refuse the whole transaction.
func (e *Etcd) check(chosen path) error {
	for n, op := range chosen.ops {
		put, get := op.GetRequestPut(), op.GetRequestRange()
		switch {
		case put.GetIgnoreValue() || put.GetIgnoreLease() || get.GetSortOrder() != pb.RangeRequest_NONE || get.GetSortTarget() != pb.RangeRequest_KEY:
			return errUnsupported
		case put.GetLease() != 0 && e.findLease(record.Lease(put.Lease)) < 0:
			return etcdconn.ErrLeaseLost
		case get.GetRevision() > e.revision:
			return rpctypes.ErrFutureRev
		case get.GetRevision() > 0 && get.Revision < e.compacted:
			return rpctypes.ErrCompacted
		}
		if err := e.check(chosen.nested[n]); err != nil {
			return err
		}
	}
	return nil
}

func (e *Etcd) apply(chosen path) *pb.TxnResponse {
	response := &pb.TxnResponse{Succeeded: chosen.succeeded, Responses: make([]*pb.ResponseOp, len(chosen.ops))}
	for n, op := range chosen.ops {
		result := &pb.ResponseOp{}
		switch op := op.Request.(type) {
		case *pb.RequestOp_RequestRange:
			result.Response = &pb.ResponseOp_ResponseRange{ResponseRange: e.get(op.RequestRange)}
		case *pb.RequestOp_RequestPut:
			put := &pb.PutResponse{}
			if previous := e.put(op.RequestPut.Key, op.RequestPut.Value, op.RequestPut.Lease); op.RequestPut.PrevKv {
				put.PrevKv = previous
			}
			result.Response = &pb.ResponseOp_ResponsePut{ResponsePut: put}
		case *pb.RequestOp_RequestDeleteRange:
			result.Response = &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: e.deleteRange(op.RequestDeleteRange)}
		case *pb.RequestOp_RequestTxn:
			result.Response = &pb.ResponseOp_ResponseTxn{ResponseTxn: e.apply(chosen.nested[n])}
		}
		response.Responses[n] = result
	}
	return response
}

func (e *Etcd) get(request *pb.RangeRequest) *pb.RangeResponse {
	found := e.find(request.Key, request.RangeEnd, request.Revision)
	response := &pb.RangeResponse{Count: int64(len(found))} // it ignores the filters and the limit
	if request.CountOnly {
		return response
	}
	outside := func(revision, low, high int64) bool { return revision < low || high != 0 && revision > high }
	found = slices.DeleteFunc(found, func(kv *mvccpb.KeyValue) bool {
		return outside(kv.ModRevision, request.MinModRevision, request.MaxModRevision) ||
			outside(kv.CreateRevision, request.MinCreateRevision, request.MaxCreateRevision)
	})
	if request.Limit > 0 && int64(len(found)) > request.Limit {
		found, response.More = found[:request.Limit], true
	}
	for n, kv := range found {
		if request.KeysOnly {
			found[n] = &mvccpb.KeyValue{Key: kv.Key, CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision, Version: kv.Version, Lease: kv.Lease}
		}
	}
	response.Kvs = found
	return response
}

func (e *Etcd) deleteRange(request *pb.DeleteRangeRequest) *pb.DeleteRangeResponse {
	found := e.find(request.Key, request.RangeEnd, 0)
	for _, kv := range found {
		e.remove(kv.Key)
	}
	response := &pb.DeleteRangeResponse{Deleted: int64(len(found))}
	if request.PrevKv {
		response.PrevKvs = found
	}
	return response
}
