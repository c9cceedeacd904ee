package etcdconn_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
)

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// startTrio elects in half of etcd's default time, which leaves a call room for a split vote.
func startTrio(t *testing.T) *etcdtest.Cluster {
	t.Helper()
	return etcdtest.Start(t, 3, func(config *embed.Config) { config.UnsafeNoFsync, config.TickMs, config.ElectionMs = true, 50, 500 })
}

func open(t *testing.T, urls ...string) *registry.Registry {
	t.Helper()
	store := registry.New(*etcdtest.Backend(t, urls...), prefix)
	t.Cleanup(store.Close)
	return store
}

// using returns a registry on all the members that has chosen the given one.
func using(t *testing.T, etcd *etcdtest.Cluster, chosen *etcdtest.Member) *registry.Registry {
	t.Helper()
	urls := []string{chosen.URL()}
	for _, member := range etcd.Members {
		if member != chosen {
			link := member.Link()
			link.Cut()
			defer link.Heal()
			urls = append(urls, link.URL())
		}
	}
	store := open(t, urls...)
	eventually(t, func() error { return get(t, store) })
	return store
}

func put(t *testing.T, store *registry.Registry, key string) error {
	request := &pb.PutRequest{Key: []byte(prefix + key)}
	_, err := store.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: request}}}})
	return err
}

func get(t *testing.T, store *registry.Registry) error {
	_, err := store.ListSlots(t.Context())
	return err
}

func timesWritten(t *testing.T, store *registry.Registry, key string) int64 {
	t.Helper()
	request := &pb.RangeRequest{Key: []byte(prefix + key)}
	response, err := store.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: request}}}})
	check(t, err)
	for _, found := range response.Responses[0].GetResponseRange().Kvs {
		return found.Version
	}
	return 0
}

func TestOneSickMemberFailsNoReadAndAtMostOneWrite(t *testing.T) {
	t.Parallel()
	type choice = func(*etcdtest.Cluster) *etcdtest.Member
	leader, follower := (*etcdtest.Cluster).Leader, (*etcdtest.Cluster).Follower
	for name, test := range map[string]struct {
		inUse, sick choice
		fault       func(*etcdtest.Member)
	}{
		"killed leader in use":     {leader, leader, (*etcdtest.Member).Stop},
		"killed leader elsewhere":  {follower, leader, (*etcdtest.Member).Stop},
		"hung leader in use":       {leader, leader, (*etcdtest.Member).Hang},
		"hung follower in use":     {follower, follower, (*etcdtest.Member).Hang},
		"isolated leader in use":   {leader, leader, (*etcdtest.Member).Isolate},
		"isolated follower in use": {follower, follower, (*etcdtest.Member).Isolate},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := startTrio(t)
			member := test.inUse(etcd)
			reader, writer, renewer := using(t, etcd, member), using(t, etcd, member), using(t, etcd, member)
			lease, err := renewer.Grant(t.Context(), time.Hour)
			check(t, err)
			check(t, renewer.Renew(t.Context(), lease))

			test.fault(test.sick(etcd))
			others := make(chan error, 2)
			go func() { others <- get(t, reader) }()
			go func() { others <- renewer.Renew(t.Context(), lease) }()
			first := put(t, writer, "first")
			check(t, errors.Join(<-others, <-others))
			for range 10 {
				check(t, put(t, writer, "later"))
			}
			if times := timesWritten(t, writer, "first"); times > 1 || first == nil && times != 1 || etcdconn.NotApplied(first) {
				t.Errorf("the first write gave %v and was applied %d times", first, times)
			}
		})
	}
}

func TestWriteWhoseReplyIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	inUse, spare := etcd.Members[0].Link(), etcd.Members[0].Link()
	store := open(t, inUse.URL(), spare.URL())
	spare.Cut()
	check(t, get(t, store))
	spare.Heal()
	inUse.CutReplies()
	err := put(t, store, "a")
	expectError(t, err, "stopped answering while another answers")
	if times := timesWritten(t, store, "a"); times != 1 || etcdconn.NotApplied(err) {
		t.Errorf("the write gave %v and was applied %d times", err, times)
	}
}

func TestDistantEtcdIsNotTakenForAHungOne(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	near, far := etcd.Members[0].Link(), etcd.Members[0].Link()
	store := open(t, near.URL(), far.URL())
	check(t, get(t, store))
	near.SetRoundTrip(900 * time.Millisecond)
	far.SetRoundTrip(1100 * time.Millisecond)
	for range 2 {
		check(t, put(t, store, "a"))
	}
}

func TestLearnerIsPassedOverAndNamed(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t, 1, func(config *embed.Config) { config.UnsafeNoFsync, config.TickMs, config.ElectionMs = true, 50, 500 })
	learner := etcd.AddLearner()
	for range 10 {
		check(t, put(t, open(t, etcd.URLs()...), "a"))
	}
	err := put(t, open(t, learner.URL()), "a")
	if expectError(t, err, "it is a learner"); !etcdconn.NotApplied(err) {
		t.Errorf("%v leaves the write in doubt", err)
	}
}

func TestStoppedEtcdIsNotWaitedForAndLeavesNoDoubt(t *testing.T) {
	t.Parallel()
	etcd := startTrio(t)
	store := etcd.Registry()
	etcd.Stop()
	err := put(t, store, "a")
	if !etcdconn.NotApplied(err) || errors.Is(err, context.DeadlineExceeded) || strings.Count(err.Error(), "connection refused") != 3 {
		t.Errorf("got %v", err)
	}
}

func TestCallEndsWithItsContext(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	etcd.Members[0].Hang()
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	if _, err := store.ListSlots(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestReplyMayBeLargerThanGRPCsDefaultLimit(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	etcd.Do(clientv3.OpPut(prefix+"large", strings.Repeat("x", 1<<20)))
	read := &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: []byte(prefix + "large")}}}
	_, err := store.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{read, read, read, read, read}})
	check(t, err)
}

func TestMemberClocksAreReadFromThoseThatAnswer(t *testing.T) {
	t.Parallel()
	etcd := startTrio(t)
	etcd.Members[0].Stop()
	clocks, err := etcd.Registry().MemberClocks(t.Context())
	if err != nil || len(clocks) != 2 {
		t.Fatalf("got %v, %v", clocks, err)
	}
	for _, clock := range clocks {
		if clock.Date.Before(clock.Sent.Truncate(time.Second)) || clock.Date.After(clock.Received) {
			t.Errorf("got %+v", clock)
		}
	}
}
