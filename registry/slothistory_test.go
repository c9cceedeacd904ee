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

// handovers writes slot 0/0 as daemons do. Its times are minutes since a day in the past.
type handovers struct {
	t     *testing.T
	store *registry.Registry
}

func minute(n float64) time.Time {
	return time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(n * float64(time.Minute)))
}

// write sets the mark. An empty token releases the slot.
func (h handovers) write(host, token string, now, until float64) {
	h.t.Helper()
	write := markFor(list(h.t, h.store), 0, token, minute(until))
	write.Mark.Host, write.Mark.Clock = host, minute(now)
	expectWrite(h.t, h.store, write, true)
}

func (h handovers) serve(host string, from, until float64) {
	h.t.Helper()
	h.write(host, fmt.Sprint(host, from), from, from+10)
	h.write(host, "", until, until)
}

func (h handovers) expect(want map[float64]string) {
	h.t.Helper()
	history, err := h.store.SlotHistory(h.t.Context(), api.DefaultLayout(), api.Slot{})
	check(h.t, err)
	for at, host := range want {
		if got := history.HostAt(minute(at)); got != host {
			h.t.Errorf("minute %v is %q's, want %q's", at, got, host)
		}
	}
}

func TestHistoryFollowsReleasesCrashesAndRenames(t *testing.T) {
	t.Parallel()
	_, store := etcdtest.StartWithRecord(t)
	h := handovers{t, store}
	h.serve("released", 0, 5)
	h.write("crashed", "c", 6, 16)
	h.write("crashed", "c", 9, 19)
	h.expect(map[float64]string{6: "crashed", 19: "crashed", 19.5: ""})
	h.write("before", "r", 30, 40)
	h.write("after", "r", 35, 45)
	h.expect(map[float64]string{
		-1: "", 0: "released", 5: "released", 5.5: "", 6: "crashed", 19: "crashed", 25: "", 34: "before", 35: "after", 46: "",
	})
}

func TestHistoryIsSilentOnOlderDaemonsAndHolds(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	h := handovers{t, store}
	h.serve("new", 0, 5)
	// This is the mark of a daemon that keeps no history.
	etcd.Do(clientv3.OpPut(prefix+"marks/00/00", `{"until":"2024-01-01T00:20:00Z","token":"o","host":"old","clock":"2024-01-01T00:10:00Z"}`))
	h.expect(map[float64]string{5: "new", 7: "", 15: ""})
	lease, err := store.Grant(t.Context(), time.Hour)
	check(t, err)
	etcd.Do(clientv3.OpPut(prefix+"slots/00/00", `{"host":"old","since":"2024-01-01T00:06:00Z"}`, clientv3.WithLease(clientv3.LeaseID(lease))))
	h.expect(map[float64]string{5: "new", 5.5: "", 7: "old", 15: "old"})
	check(t, store.Revoke(t.Context(), lease))
	h.serve("new", 21, 25)

	etcd.Do(clientv3.OpPut(prefix+"slots/00/00", `{"host":"operator"}`))
	h.expect(map[float64]string{5: "new", 15: "", 22: "new", 30: ""})
}

func TestClaimPutBackInsideAForgottenReservationEndsIt(t *testing.T) {
	t.Parallel()
	_, store := etcdtest.StartWithRecord(t)
	h := handovers{t, store}
	h.write("restored", "r", 0, 10)
	h.write("restored", "r", 3, 13)
	h.write("survivor", "s", 6, 16)
	h.expect(map[float64]string{2: "restored", 4: "", 7: "survivor"})
}

func TestHistoryKeepsAYearAndACrashLoopCannotPushItOut(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	const day, limit = 24 * 60, 64 << 10
	h, now := handovers{t, store}, 0.0
	serve := func(host string, minutes float64) {
		h.serve(host, now, now+minutes-0.1)
		check(t, store.PackHistory(t.Context(), api.Slot{}))
		now += minutes
	}
	for n := range 100 {
		serve(fmt.Sprint("pod", n), 5*day)
	}
	h.expect(map[float64]string{60 * day: "", 140 * day: "pod28", 499 * day: "pod99"})
	for n := range 300 {
		serve(fmt.Sprint(strings.Repeat("x", 240), n), 0.5)
	}
	h.expect(map[float64]string{140 * day: "pod28", 499 * day: "pod99", now - 0.2: fmt.Sprint(strings.Repeat("x", 240), 299)})

	keys := etcd.Do(clientv3.OpGet(prefix+"history/", clientv3.WithPrefix())).Get().Kvs
	if packed := keys[len(keys)-1].Value; len(keys) > 16 || len(packed) > limit || len(packed) < limit*9/10 {
		t.Errorf("the history has %d keys, and %d bytes in the last", len(keys), len(packed))
	}
}
