package countersim

import (
	"context"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/registry/counters"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

// site is one etcd. Its methods need the world's lock.
type site struct {
	id   uint64
	etcd *etcdfake.Etcd
	// downUntil is when it answers again after a restart.
	downUntil time.Duration
	// changed is closed and replaced after each write.
	changed chan struct{}
	// era is its record as of the last write.
	era record.Era
}

func (w *world) newSite(id uint64) *site {
	s := &site{id: id, etcd: etcdfake.New(w.now), changed: make(chan struct{})}
	for range (id - 1) * 1000 { // no two etcds give the same lease
		_, _ = s.etcd.Grant(context.Background(), 0)
	}
	s.etcd.Wipe()
	return s
}

func (s *site) connection() uint64 { return s.id<<32 + s.etcd.Reconnects() }

func (s *site) byHand(ops ...*pb.RequestOp) *pb.ResponseOp {
	response, err := s.etcd.Txn(context.Background(), &pb.TxnRequest{Success: ops})
	if err != nil {
		panic(err)
	}
	return response.Responses[0]
}

func (s *site) keys(beginning string) []*mvccpb.KeyValue {
	get := &pb.RangeRequest{Key: []byte(prefix + beginning), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix + beginning))}
	return s.byHand(&pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: get}}).GetResponseRange().Kvs
}

func putOp(key, value string, lease record.Lease) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: int64(lease)}}}
}

func stored[Record record.Stored](s *site, key string) (decoded Record) {
	for _, kv := range s.keys(key) {
		decoded, _ = record.Decode[Record](record.Version{Revision: kv.ModRevision, Value: string(kv.Value)})
	}
	return decoded
}

// counter reads a counter or a sequence by its path.
func (s *site) counter(path string) record.Counter {
	var entries []record.Entry
	for _, kv := range s.keys(path) {
		entries = append(entries, record.Entry{Path: strings.TrimPrefix(string(kv.Key), prefix), Value: string(kv.Value), Revision: kv.ModRevision, Created: kv.CreateRevision, Puts: kv.Version})
	}
	key, _ := record.ParsePath(path)
	return counters.Of(key, slices.DeleteFunc(entries, func(e record.Entry) bool { return e.Path != path && !strings.HasPrefix(e.Path, path+"\t") }))
}

func (w *world) frozen() (frozen bool) {
	w.locked(func() { frozen = w.era.Frozen != nil })
	return frozen
}

// othersWrite is another application on the same etcd, which moves its revision and its log on.
func (w *world) othersWrite(count int) {
	w.locked(func() {
		for range count {
			w.byHand(putOp("/other", "", 0))
		}
	})
}
