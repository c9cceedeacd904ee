package etcdconn_test

import (
	"fmt"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
)

func TestChoiceOfEtcd(t *testing.T) {
	for name, test := range map[string]struct {
		ids                    []uint64
		expected, before, want uint64
		final                  bool
	}{
		"none answers":                   {ids: []uint64{0, 0, 0}, before: 1},
		"the first answer":               {ids: []uint64{2, 0, 0}, want: 2},
		"most":                           {ids: []uint64{2, 1, 1}, before: 2, want: 1, final: true},
		"more than any other":            {ids: []uint64{2, 3, 1, 1, 0}, want: 1},
		"a tie":                          {ids: []uint64{2, 1, 0}},
		"a tie with the one in use":      {ids: []uint64{2, 1, 0}, before: 1, want: 1, final: true},
		"the expected one against most":  {ids: []uint64{2, 2, 1}, expected: 1, before: 2, want: 1, final: true},
		"a stray while the rest is down": {ids: []uint64{2, 0, 0}, expected: 1, before: 1},
		"a replacement":                  {ids: []uint64{2, 2, 0}, expected: 1, before: 1, want: 2},
		"what is left of a replacement":  {ids: []uint64{2, 0, 0}, expected: 1, before: 2, want: 2, final: true},
	} {
		if id, final := etcdconn.ChooseEtcd(test.ids, test.expected, test.before); id != test.want || final != test.final {
			t.Errorf("%s: got %d, final %t", name, id, final)
		}
	}
}

func idOf(etcd *etcdtest.Cluster) uint64 { return etcd.Status(etcd.Leader()).Header.ClusterId }

// awaitEtcd returns once the store gets an answer, which must be from that etcd.
func awaitEtcd(t *testing.T, store *registry.Registry, want uint64) {
	t.Helper()
	eventually(t, func() error {
		response, err := store.Txn(t.Context(), &pb.TxnRequest{})
		if err == nil && response.Header.ClusterId != want {
			t.Fatalf("etcd %x answered, and not %x", response.Header.ClusterId, want)
		}
		return err
	})
}

func TestMemberThatComesBackAloneIsNeverUsedAndIsNamed(t *testing.T) {
	t.Parallel()
	etcd := startTrio(t)
	right, old := idOf(etcd), using(t, etcd, etcd.Members[0])
	old.Expect(right)
	stray := etcd.RebuildAlone(etcd.Members[0])
	awaitEtcd(t, old, right)

	urls := stray.URLs()
	for _, member := range etcd.Members[1:] {
		link := member.Link()
		link.SetRoundTrip(100 * time.Millisecond)
		urls = append(urls, link.URL())
	}
	newcomer := open(t, urls...)
	awaitEtcd(t, newcomer, right)
	check(t, newcomer.Vouch(t.Context(), right))
	expectError(t, newcomer.Vouch(t.Context(), idOf(stray)), "too few URLs")
	for _, member := range newcomer.ProbeMembers(t.Context()) {
		if isStray := member.URL == urls[0]; member.OtherEtcd != isStray || (member.Error != "") != isStray {
			t.Errorf("got %+v", member)
		}
	}

	etcd.Stop()
	for range 3 {
		if put(t, old, "a") == nil {
			t.Fatal("a write was taken while only the stray ran")
		}
	}
	expectError(t, get(t, old), urls[0]+": it answers as another etcd")
	if revision := stray.Status(stray.Members[0]).Header.Revision; revision != 1 {
		t.Errorf("the stray was written to, up to revision %d", revision)
	}
}

func TestHostThatMetOnlyAStrayMovesToTheRest(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	stray, _ := etcdtest.StartWithRecord(t)
	right, store := idOf(etcd), open(t, stray.URLs()[0], etcd.URLs()[0], etcd.Members[0].Link().URL())
	etcd.Stop()
	awaitEtcd(t, store, idOf(stray))
	expectError(t, store.Vouch(t.Context(), idOf(stray)), "does not answer")
	etcd.Start()
	eventually(t, func() error { return store.Vouch(t.Context(), right) })
	awaitEtcd(t, store, right)
}

func TestReplacedEtcdIsUsedOnceTheOldOneIsGone(t *testing.T) {
	t.Parallel()
	etcd := startTrio(t)
	old, store := idOf(etcd), etcd.Registry()
	store.Expect(old)
	awaitEtcd(t, store, old)

	etcd.Members[0].Stop()
	etcd.Members[1].Stop()
	next := 0
	successor := etcdtest.Start(t, 2, func(config *embed.Config) {
		config.ListenClientUrls, config.UnsafeNoFsync, config.ElectionMs = etcd.Members[next].Config.ListenClientUrls, true, 1000
		next++
	})
	expectError(t, store.Vouch(t.Context(), idOf(successor)), fmt.Sprintf("%x, still answers", old))
	if get(t, store) == nil {
		t.Error("the new etcd was used while a member of the old one answered")
	}
	etcd.Stop()
	awaitEtcd(t, store, idOf(successor))
	check(t, store.Vouch(t.Context(), idOf(successor)))
}

func TestLearnerVouchesForItsEtcd(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t, 1, func(config *embed.Config) { config.UnsafeNoFsync, config.TickMs, config.ElectionMs = true, 50, 500 })
	learner := etcd.AddLearner()
	store, id := etcd.Registry(), idOf(etcd)
	check(t, store.Vouch(t.Context(), id))
	learner.Stop()
	expectError(t, store.Vouch(t.Context(), id), learner.URL()+" does not answer")
}

func TestEtcdThatChangesBehindAProxyIsNotBelieved(t *testing.T) {
	t.Parallel()
	etcd := startTrio(t)
	spare := etcd.Members[1].Link()
	spare.Cut()
	proxy := etcd.Proxy(etcd.Members[0])
	right, store := idOf(etcd), open(t, proxy, spare.URL())
	store.Expect(right)
	awaitEtcd(t, store, right)
	spare.Heal()

	awaitEtcd(t, open(t, proxy), idOf(etcd.RebuildAlone(etcd.Members[0])))
	awaitEtcd(t, store, right)
}
