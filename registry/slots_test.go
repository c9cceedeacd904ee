package registry_test

import (
	"errors"
	"math"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

func markFor(seen record.Snapshot, worker int, token string, until time.Time) record.SlotWrite {
	return record.SlotWrite{Cluster: seen.Cluster, Seen: seen.View(api.Slot{Worker: worker}), Mark: record.Mark{Until: until, Token: token, Host: token}}
}

func expectWrite(t *testing.T, store *registry.Registry, write record.SlotWrite, want bool) {
	t.Helper()
	if applied, err := store.WriteSlot(t.Context(), write); err != nil || applied != want {
		t.Fatalf("WriteSlot = %t, %v; want %t", applied, err, want)
	}
}

func TestSlotWriteFailsIfAnythingThatItSawHasChanged(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	for _, change := range []clientv3.Op{
		clientv3.OpPut(prefix+"marks/00/00", "{}"),
		clientv3.OpPut(prefix+"slots/00/00", "{}"),
		clientv3.OpDelete(prefix + "slots/00/00"),
		clientv3.OpDelete(prefix + "marks/00/00"),
		clientv3.OpDelete(prefix + "cluster"),
	} {
		expectWrite(t, store, markFor(list(t, store), 0, "ours", time.Now()), true)
		stale := markFor(list(t, store), 0, "ours", time.Now())
		etcd.Do(change)
		expectWrite(t, store, stale, false)
	}
}

func TestSlotWriteIsNotFooledByARevisionThatRepeatsAfterAWipe(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	expectWrite(t, store, markFor(list(t, store), 0, "ours", time.Now()), true)
	stale := markFor(list(t, store), 0, "ours", time.Now())

	etcd.Wipe()
	awaitReconnection(t, store)
	newcomer := etcd.Registry()
	check(t, newcomer.CreateCluster(t.Context(), "first", api.DefaultLayout(), time.Hour))
	expectWrite(t, newcomer, markFor(list(t, newcomer), 0, "theirs", time.Now()), true)
	if now := list(t, store); now.Slots[0].MarkVersion.Revision != stale.Seen.MarkVersion.Revision || now.Cluster.Version != stale.Cluster.Version {
		t.Fatalf("the revisions did not repeat: %+v", now)
	}
	if applied, err := store.WriteSlot(t.Context(), stale); applied || !errors.Is(err, registry.ErrStale) {
		t.Errorf("the host that remembers its write gets %t, %v", applied, err)
	}
	stale.Cluster.Self = list(t, newcomer).Cluster.Self
	expectWrite(t, newcomer, stale, false) // the value of the mark shows it too
}

func TestSlotWithAnUnreadableMarkIsNeverFree(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	for _, damaged := range []string{"", "{", "{}", `{"until":"soon"}`} {
		etcd.Do(clientv3.OpPut(prefix+"marks/00/00", damaged))
		if snapshot := list(t, store); snapshot.Slots[0].Free(math.MaxInt64) || snapshot.Fleet(time.Now()).Slots[0].Note == "" {
			t.Errorf("the mark %q is read as %+v", damaged, snapshot.Slots[0])
		}
	}
}

func TestHoldTakesNoSlotIfOneIsInUse(t *testing.T) {
	t.Parallel()
	_, store := etcdtest.StartWithRecord(t)
	lease, err := store.Grant(t.Context(), time.Hour)
	check(t, err)
	live := markFor(list(t, store), 2, "busy", time.Now().Add(time.Minute))
	live.Holder, live.Lease = &record.Holder{Host: "busy"}, lease
	expectWrite(t, store, live, true)
	hold := func(at time.Time) error {
		snapshot := list(t, store)
		views, err := snapshot.Select(record.Ranges{{}}, record.Ranges{{High: 3}})
		check(t, err)
		return store.Hold(t.Context(), snapshot.Cluster, views, record.Holder{Host: "legacy", Since: at})
	}

	expectError(t, hold(time.Now()), `slot 0/2 is in use by "busy"`)
	check(t, store.Revoke(t.Context(), lease))
	expectError(t, hold(time.Now()), `slot 0/2 is reserved by "busy"`)
	if slots := list(t, store).Slots; len(slots) != 1 {
		t.Errorf("the refused holds left %+v", slots)
	}
	check(t, hold(live.Mark.Until))
	for worker := range 4 {
		if view := list(t, store).View(api.Slot{Worker: worker}); !view.Held() {
			t.Errorf("not held: %+v", view)
		}
	}
}

func TestUnholdNeverLowersAMark(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	until := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	expectWrite(t, store, markFor(list(t, store), 0, "earlier", until), true)
	etcd.Do(clientv3.OpPut(prefix+"slots/00/00", "fenced by hand"))
	snapshot := list(t, store)
	_, _, err := store.Unhold(t.Context(), snapshot.Cluster, snapshot.Slots, time.Now(), time.Time{})
	check(t, err)
	if snapshot = list(t, store); snapshot.Slots[0].Held() || !snapshot.Slots[0].Mark.Until.Equal(until) {
		t.Errorf("the slot is %+v", snapshot.Slots[0])
	}
	_, _, err = store.Unhold(t.Context(), snapshot.Cluster, snapshot.Slots, time.Now(), time.Time{})
	expectError(t, err, "none of these slots is held")
}
