package registry_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

// host returns a guarded registry that remembers seen from an earlier process.
func host(etcd *etcdtest.Cluster, seen registry.Seen) *registry.Registry {
	store := etcd.Registry()
	store.Guard(registry.Memory{ClusterID: "first", Seen: seen, Reserve: time.Hour, Now: time.Now})
	return store
}

func readCluster(t *testing.T, store *registry.Registry) registry.ClusterView {
	t.Helper()
	view, err := store.ReadCluster(t.Context())
	check(t, err)
	return view
}

// settled returns an etcd whose cluster is open for work, and a host that has read it.
func settled(t *testing.T) (*etcdtest.Cluster, *registry.Registry) {
	t.Helper()
	etcd, _ := start(t)
	byHand(t, etcd, clientv3.OpDelete(prefix+"settling"))
	store := host(etcd, registry.Seen{})
	if view := readCluster(t, store); !view.Examined || view.Era == "" || view.Freeze != nil {
		t.Fatalf("a new cluster reads as %+v", view)
	}
	return etcd, store
}

func expectLoss(t *testing.T, store *registry.Registry, phrase string) registry.ClusterView {
	t.Helper()
	view := readCluster(t, store)
	if view.Freeze == nil || !view.Freeze.LostHistory || !view.Settling || !strings.Contains(view.Freeze.Cause, phrase) {
		t.Fatalf("want a freeze with %q and a wait for slots, got %+v, settling %t", phrase, view.Freeze, view.Settling)
	}
	return view
}

func TestEachKindOfEvidenceFreezesTheClusterInTheReadThatFindsIt(t *testing.T) {
	t.Parallel()
	for phrase, forge := range map[string]func(*testing.T, *etcdtest.Cluster, *registry.Seen){
		"had acknowledged 1000": func(_ *testing.T, _ *etcdtest.Cluster, seen *registry.Seen) { seen.Revision = 1000 },
		"had reached 1000":      func(_ *testing.T, _ *etcdtest.Cluster, seen *registry.Seen) { seen.LogIndex = 1000 },
		"or was replaced":       func(_ *testing.T, _ *etcdtest.Cluster, seen *registry.Seen) { seen.Era = "a later one" },
		"had reached 2000": func(t *testing.T, etcd *etcdtest.Cluster, seen *registry.Seen) {
			*seen = registry.Seen{}
			byHand(t, etcd, clientv3.OpPut(prefix+"log", `{"index":2000}`))
		},
		"copied from another etcd": func(t *testing.T, etcd *etcdtest.Cluster, seen *registry.Seen) {
			*seen = registry.Seen{}
			byHand(t, etcd, clientv3.OpPut(prefix+"log", `{"index":1,"etcd":"abc"}`))
		},
	} {
		t.Run(phrase, func(t *testing.T) {
			t.Parallel()
			etcd, first := settled(t)
			seen := first.Seen()
			forge(t, etcd, &seen)
			frozen := expectLoss(t, host(etcd, seen), phrase)
			if again := readCluster(t, first); again.Era != frozen.Era || again.Freeze == nil {
				t.Errorf("another host reads era %q, not %q", again.Era, frozen.Era)
			}
		})
	}
}

func TestHostThatSleptThroughAFreezeAndItsThawStartsNoOther(t *testing.T) {
	t.Parallel()
	etcd, awake := settled(t)
	asleep := awake.Seen()
	asleep.Revision += 1000
	awake.ReportLoss(asleep.Era, "a mark is gone")
	check(t, awake.Thaw(t.Context(), expectLoss(t, awake, "a mark is gone")))
	late := host(etcd, asleep)
	readCluster(t, late)
	late.ReportLoss(asleep.Era, "another mark is gone")
	if view := readCluster(t, late); view.Freeze != nil || view.Settling || !view.Examined {
		t.Errorf("the late host reads %+v", view)
	}
}

func TestAnotherClusterIsNeitherExaminedNorWrittenTo(t *testing.T) {
	t.Parallel()
	etcd, _ := start(t)
	stranger := etcd.Registry()
	stranger.Guard(registry.Memory{ClusterID: "second", Seen: registry.Seen{Era: "its own", Revision: 1000}, Now: time.Now})
	if first, second := readCluster(t, stranger), readCluster(t, stranger); second.Examined || second.Era != "" || first.Revision != second.Revision {
		t.Errorf("read %+v, then %+v", first, second)
	}
}

func TestWaitForSlotsLastsTheLongestReserveEvenIfEtcdForgotIt(t *testing.T) {
	t.Parallel()
	etcd, patient := settled(t)
	hasty := etcd.Registry()
	hasty.Guard(registry.Memory{ClusterID: "first", Reserve: time.Second, Now: time.Now})
	readCluster(t, patient)
	readCluster(t, hasty)
	byHand(t, etcd, clientv3.OpDelete(prefix, clientv3.WithPrefix()))
	check(t, hasty.CreateCluster(t.Context(), "first", api.DefaultLayout(), time.Second))
	expectLoss(t, hasty, "replaced")
	lease := byHand(t, etcd, clientv3.OpGet(prefix+"settling")).Get().Kvs[0].Lease
	left, err := etcd.Client().TimeToLive(t.Context(), clientv3.LeaseID(lease))
	if check(t, err); left.GrantedTTL != 3600 {
		t.Errorf("the wait lasts %d s", left.GrantedTTL)
	}
}

func TestReportsBelongToOneFreeze(t *testing.T) {
	t.Parallel()
	_, store := settled(t)
	before := readCluster(t, store)
	check(t, store.Freeze(t.Context(), before, time.Now(), "by hand", false))
	frozen := readCluster(t, store)
	if frozen.Freeze == nil || frozen.Freeze.LostHistory || frozen.Settling {
		t.Fatalf("a freeze by hand reads as %+v, settling %t", frozen.Freeze, frozen.Settling)
	}
	expectError(t, store.Report(t.Context(), before, "p0", "web0"), "meanwhile")
	check(t, store.Report(t.Context(), frozen, "p1", "web1"))
	for _, want := range []string{"map[p1:web1]", "map[]"} {
		if reports, err := store.Reports(t.Context()); fmt.Sprint(reports) != want {
			t.Errorf("the reports are %v (%v), want %s", reports, err, want)
		}
		_ = store.Thaw(t.Context(), frozen) // the second one finds no such freeze
	}
}
