package etcdfake_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// side is one etcd. Both draw the same operations from the same seed, and name leases by their order.
type side struct {
	etcd     etcdconn.Etcd
	compact  func(revision int64)
	random   *rand.Rand
	leases   []record.Lease
	revision int64
}

func pick[T any](s *side, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *side) key() []byte { return []byte(pick(s, "a", "b", "b/1", "b/2", "b/3", "c", "d", "e")) }

func (s *side) keyRange() (key, end []byte) {
	switch s.random.IntN(6) {
	case 0:
		return []byte("b/"), []byte("b0")
	case 1:
		return s.key(), []byte("f")
	}
	return s.key(), nil
}

func (s *side) recentRevision() int64 { return max(s.revision+1-s.random.Int64N(12), 1) }

func (s *side) sometimesRecent() int64 { return pick(s, 0, 0, 0, s.recentRevision()) }

func (s *side) recentLease() record.Lease {
	return s.leases[max(len(s.leases)-1-s.random.IntN(2), 0)]
}

func (s *side) compare() *pb.Compare {
	c := &pb.Compare{Result: pb.Compare_CompareResult(s.random.IntN(4)), Target: pb.Compare_CompareTarget(s.random.IntN(5))}
	c.Key, c.RangeEnd = s.keyRange()
	switch c.Target {
	case pb.Compare_VERSION:
		c.TargetUnion = &pb.Compare_Version{Version: s.random.Int64N(3)}
	case pb.Compare_CREATE:
		c.TargetUnion = &pb.Compare_CreateRevision{CreateRevision: pick(s, 0, s.recentRevision())}
	case pb.Compare_MOD:
		c.TargetUnion = &pb.Compare_ModRevision{ModRevision: pick(s, 0, s.recentRevision())}
	case pb.Compare_VALUE:
		c.TargetUnion = &pb.Compare_Value{Value: []byte(pick(s, "", "x", "y"))}
	case pb.Compare_LEASE:
		c.TargetUnion = &pb.Compare_Lease{Lease: 0}
	}
	return c
}

// op draws an operation. etcd's search for a key that is written twice has gaps across
// nested transactions, so those write keys of their own.
func (s *side) op(nestedKey string) *pb.RequestOp {
	key, end := s.keyRange()
	switch kind := s.random.IntN(10); {
	case kind < 4:
		put := &pb.PutRequest{Key: key, Value: []byte(pick(s, "", "x", "y")), Lease: int64(pick(s, 0, 0, s.recentLease())), PrevKv: pick(s, true, false)}
		if nestedKey != "" {
			put.Key = []byte(nestedKey)
		}
		return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}}
	case kind == 4 && nestedKey == "":
		return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key, RangeEnd: end, PrevKv: true}}}
	}
	if s.random.IntN(4) == 0 {
		key, end = []byte("a"), []byte{0}
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{
		Key: key, RangeEnd: end, Limit: s.random.Int64N(4), Revision: s.sometimesRecent(), CountOnly: s.random.IntN(6) == 0, KeysOnly: s.random.IntN(6) == 0,
		MinModRevision: s.sometimesRecent(), MaxCreateRevision: s.sometimesRecent(),
	}}}
}

func (s *side) txn(nestedKey string) *pb.TxnRequest {
	request := &pb.TxnRequest{}
	for range s.random.IntN(3) {
		request.Compare = append(request.Compare, s.compare())
	}
	for _, branch := range []*[]*pb.RequestOp{&request.Success, &request.Failure} {
		for n := range s.random.IntN(4) {
			op := s.op(nestedKey)
			if nestedKey == "" && s.random.IntN(5) == 0 {
				op.Request = &pb.RequestOp_RequestTxn{RequestTxn: s.txn(fmt.Sprint("nested", n))}
			}
			*branch = append(*branch, op)
		}
	}
	if nestedKey != "" && s.random.IntN(40) == 0 {
		request.Compare = slices.Repeat([]*pb.Compare{s.compare()}, 126) // too many or not, depending on the outer one
	}
	return request
}

func (s *side) describeKeys(kvs ...*mvccpb.KeyValue) (text string) {
	for _, kv := range kvs {
		if kv != nil {
			text += fmt.Sprintf("(%s=%s created %d changed %d version %d)", kv.Key, kv.Value, kv.CreateRevision, kv.ModRevision, kv.Version)
			if len(kv.Value) > 0 { // etcd leaves the lease out of a keys-only answer when it can
				text += fmt.Sprint("lease ", slices.Index(s.leases, record.Lease(kv.Lease)))
			}
		}
	}
	return text
}

func (s *side) describe(response *pb.TxnResponse) string {
	text := fmt.Sprint("succeeded ", response.Succeeded)
	for _, op := range response.Responses {
		switch op := op.Response.(type) {
		case *pb.ResponseOp_ResponseRange:
			text += fmt.Sprintf("; got %d, more %t %s", op.ResponseRange.Count, op.ResponseRange.More, s.describeKeys(op.ResponseRange.Kvs...))
		case *pb.ResponseOp_ResponsePut:
			text += "; put over " + s.describeKeys(op.ResponsePut.PrevKv)
		case *pb.ResponseOp_ResponseDeleteRange:
			text += fmt.Sprintf("; deleted %d %s", op.ResponseDeleteRange.Deleted, s.describeKeys(op.ResponseDeleteRange.PrevKvs...))
		case *pb.ResponseOp_ResponseTxn:
			text += "; [" + s.describe(op.ResponseTxn) + "]"
		}
	}
	return text
}

var refusals = []error{etcdconn.ErrLeaseLost, rpctypes.ErrDuplicateKey, rpctypes.ErrTooManyOps, rpctypes.ErrFutureRev, rpctypes.ErrCompacted}

// step does one random thing, and returns what it was and how it ended.
func (s *side) step(t *testing.T) (what, outcome string) {
	var err error
	switch kind := s.random.IntN(40); {
	case kind < 2 || len(s.leases) == 0:
		var lease record.Lease
		lease, err = s.etcd.Grant(t.Context(), time.Hour)
		what, s.leases = "grant", append(s.leases, lease)
	case kind == 2:
		what, err = "renew", s.etcd.Renew(t.Context(), s.recentLease())
	case kind == 3:
		what, err = "revoke", s.etcd.Revoke(t.Context(), s.recentLease())
	case kind == 4:
		what = "compact"
		s.compact(s.revision - 3)
	default:
		request := s.txn("")
		var response *pb.TxnResponse
		if response, err = s.etcd.Txn(t.Context(), request); err == nil {
			s.revision = response.Header.Revision
			outcome = fmt.Sprintf("at %d %s", s.revision, s.describe(response))
		}
		what = request.String()
	}
	if n := slices.IndexFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }); n >= 0 {
		return what, refusals[n].Error()
	} else if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	return what, outcome
}

func TestFakeMatchesRealEtcd(t *testing.T) {
	cluster, fake := etcdtest.Start(t, 1), etcdfake.New(func() time.Duration { return 0 })
	operator := cluster.Client()
	fakeSide := &side{etcd: fake, compact: fake.Compact, random: rand.New(rand.NewPCG(1, 0))}
	realSide := &side{etcd: cluster.Registry().Etcd, random: rand.New(rand.NewPCG(1, 0)), compact: func(revision int64) {
		if revision > 0 {
			_, _ = operator.Compact(t.Context(), revision) // it refuses to compact a revision twice
		}
	}}
	var outcomes strings.Builder
	for n := range 1500 {
		what, got := fakeSide.step(t)
		// Where a transaction has both a lost lease and a bad revision, versions of etcd differ in which they report.
		if _, want := realSide.step(t); got != want && (want != etcdconn.ErrLeaseLost.Error() || !strings.Contains(got, "required revision")) {
			t.Fatalf("operation %d: %s\nfake: %s\nreal: %s", n, what, got, want)
		}
		outcomes.WriteString(got)
		if n%100 == 99 {
			from := fakeSide.revision - int64(n/100%4*3)
			got, want := fakeSide.watched(t, from), realSide.watched(t, from)
			if !slices.Equal(got, want) {
				t.Fatalf("events from %d\nfake: %q\nreal: %q", from, got, want)
			}
			outcomes.WriteString(strings.Join(got, ""))
		}
	}
	wanted := []string{"succeeded false", "[succeeded true; put", "more true", "deleted 2", "version 3", "PUT", "DELETE", "watch compacted"}
	for _, refusal := range refusals {
		wanted = append(wanted, refusal.Error())
	}
	for _, outcome := range wanted {
		if !strings.Contains(outcomes.String(), outcome) {
			t.Errorf("no operation ended in %q, so too little was compared", outcome)
		}
	}
}

// watched returns the events in one range from a revision up to a write of its own, in an order that both sides share.
func (s *side) watched(t *testing.T, from int64) (events []string) {
	put := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte("b/end")}}}
	end, err := s.etcd.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{put}})
	if err != nil {
		t.Fatal(err)
	}
	err = s.etcd.Watch(t.Context(), from, []kv.Watched{{Keys: kv.Keys{Key: "b", End: "d"}}}, func(batch []*mvccpb.Event) bool {
		for _, event := range batch {
			events = append(events, fmt.Sprintf("%05d %s %s", event.Kv.ModRevision, event.Type, s.describeKeys(event.Kv)))
		}
		return batch[len(batch)-1].Kv.ModRevision == end.Header.Revision
	})
	if etcdconn.IsCompacted(err) {
		return []string{"watch compacted"}
	} else if err != nil || !slices.IsSortedFunc(events, func(a, b string) int { return strings.Compare(a[:5], b[:5]) }) {
		t.Fatalf("got %q, %v", events, err)
	}
	slices.Sort(events)
	return events
}

func TestLeasesExpireAndSnapshotsComeBack(t *testing.T) {
	var now time.Duration
	fake := etcdfake.New(func() time.Duration { return now })
	lease, _ := fake.Grant(t.Context(), time.Second)
	put := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte("a"), Lease: int64(lease)}}}
	if _, err := fake.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{put}}); err != nil {
		t.Fatal(err)
	}
	snapshot := fake.Save()
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() { now += time.Second }, "key true, revision 2, log 6"},
		{func() { now++ }, "key false, revision 3, log 7"},
		{func() { fake.RollBack(snapshot) }, "key true, revision 2, log 6"},
		{func() { fake.Restore(snapshot, 100) }, "key true, revision 102, log 4"},
		{fake.Wipe, "key false, revision 1, log 4"},
	} {
		step.do()
		exists := &pb.Compare{Key: []byte("a"), Result: pb.Compare_GREATER, Target: pb.Compare_VERSION}
		response, _ := fake.Txn(t.Context(), &pb.TxnRequest{Compare: []*pb.Compare{exists}})
		index, _ := fake.LogIndex(t.Context())
		if got := fmt.Sprintf("key %t, revision %d, log %d", response.Succeeded, response.Header.Revision, index); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}
