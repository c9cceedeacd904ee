package countersim

import (
	"context"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/registry/counters"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/kv"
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
	return s.byHand(kv.Prefix(prefix + beginning).Get()).GetResponseRange().Kvs
}

func stored[Record record.Stored](s *site, key string) (decoded Record) {
	for _, found := range s.keys(key) {
		decoded, _ = record.Decode[Record](record.Version{Revision: found.ModRevision, Value: string(found.Value)})
	}
	return decoded
}

// counter reads a counter or a sequence by its path.
func (s *site) counter(path string) record.Counter {
	var entries []record.Entry
	for _, found := range s.keys(path) {
		entries = append(entries, record.Entry{Path: strings.TrimPrefix(string(found.Key), prefix), Value: string(found.Value), Revision: found.ModRevision, Created: found.CreateRevision, Puts: found.Version})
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
			w.byHand(kv.Put("/other", "", 0))
		}
		w.observeLog()
	})
}
