package registry_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/registry"
)

func named(names ...string) (guesses []registry.Counter) {
	for _, name := range names {
		guesses = append(guesses, registry.Counter{CounterKey: registry.CounterKey{Name: name}})
	}
	return guesses
}

func incrementAll(counters []registry.Counter) {
	for n := range counters {
		counters[n].Exists, counters[n].Value, counters[n].Writes = true, counters[n].Value+1, 1
	}
}

func increment(t *testing.T, store *registry.Registry, guesses []registry.Counter) []registry.Counter {
	t.Helper()
	counters, err := store.Update(t.Context(), guesses, incrementAll)
	check(t, err)
	for n := range counters {
		counters[n].Writes = 0
	}
	return counters
}

func TestUpdateTakesOneCallWithARightGuessAndCorrectsAWrongOne(t *testing.T) {
	t.Parallel()
	_, store := start(t)
	calls := 0
	store.Observe = func(time.Duration, error) { calls++ }
	first := increment(t, store, named("orders"))
	if second := increment(t, store, slices.Clone(first)); second[0].Value != 2 || calls != 2 {
		t.Errorf("two right guesses give %d in %d calls", second[0].Value, calls)
	}
	if third := increment(t, store, first); third[0].Value != 3 {
		t.Errorf("a stale guess gives %d", third[0].Value)
	}
}

func TestLargestUpdateFitsEtcdsLimitEvenWhenItMustQueue(t *testing.T) {
	t.Parallel()
	etcd, store := start(t)
	var names []string
	for n := range registry.MaxUpdateKeys {
		names = append(names, fmt.Sprint("counter", n))
	}
	byHand(t, etcd, clientv3.OpPut(prefix+"turns/00/DEAD", "{}"))
	increment(t, store, named(names...))
	if left := byHand(t, etcd, clientv3.OpGet(prefix+"turns/", clientv3.WithPrefix())).Get().Kvs; len(left) > 0 {
		t.Errorf("tickets are left: %v", left)
	}
}

func TestTicketsLeftByAnOutageAreClearedTogether(t *testing.T) {
	t.Parallel()
	etcd, store := start(t)
	for host := range 20 {
		var tickets []clientv3.Op
		for queue := range 24 {
			tickets = append(tickets, clientv3.OpPut(fmt.Sprintf("%sturns/%02d/DEAD%d", prefix, queue, host), "{}"))
		}
		byHand(t, etcd, clientv3.OpTxn(nil, tickets, nil))
	}
	if counters := increment(t, store, named("orders")); counters[0].Value != 1 {
		t.Errorf("got %d", counters[0].Value)
	}
}

func TestGuessFromBeforeAWipeIsNotTakenForARepeatedRevision(t *testing.T) {
	t.Parallel()
	_, lost := start(t)
	etcd, store := start(t)
	stale := increment(t, lost, named("orders"))
	if put := byHand(t, etcd, clientv3.OpPut(prefix+"counters/orders", `{"value":500}`)).Put(); put.Header.Revision != stale[0].Stored.Revision {
		t.Fatalf("revision %d does not repeat %d", put.Header.Revision, stale[0].Stored.Revision)
	}
	if counters := increment(t, store, stale); counters[0].Value != 501 {
		t.Errorf("got %d", counters[0].Value)
	}
}

func TestNamesKeepTheirKeysWhateverUnicodeAssigns(t *testing.T) {
	t.Parallel()
	etcd, store := start(t)
	increment(t, store, named("a é\U000E0FFF%\n\u0085\u202e\xff"))
	want := prefix + "counters/a é\U000E0FFF%25%0A%C2%85%E2%80%AE%FF"
	if found := byHand(t, etcd, clientv3.OpGet(want)).Get().Kvs; len(found) != 1 || string(found[0].Value) != `{"value":1}` {
		t.Errorf("at %q: %v", want, found)
	}
}

func TestCountersAreListedInPagesByPrefix(t *testing.T) {
	t.Parallel()
	_, store := start(t)
	increment(t, store, named("a", "b\n", "b%", "b1", "b2", "b3", "c"))
	var pages [][]string
	for from := ""; len(pages) == 0 || from != ""; {
		page, next, err := store.ListCounters(t.Context(), registry.CounterKey{Name: "b"}, from, 2)
		check(t, err)
		var names []string
		for _, counter := range page {
			names = append(names, counter.Name)
		}
		pages, from = append(pages, names), next
	}
	if got := fmt.Sprintf("%q", pages); got != `[["b\n" "b%"] ["b1" "b2"] ["b3"]]` {
		t.Errorf("the pages are %s", got)
	}
}

func TestOneHostSweepsInEachIntervalAndNoneWithoutCounters(t *testing.T) {
	t.Parallel()
	_, store := start(t)
	now := time.Now()
	expectClaim := func(after time.Duration, want bool) {
		t.Helper()
		if got, err := store.ClaimSweep(t.Context(), now.Add(after), time.Hour); err != nil || got != want {
			t.Errorf("after %s ClaimSweep = %t, %v", after, got, err)
		}
	}
	expectClaim(0, false)
	increment(t, store, named("orders"))
	expectClaim(0, true)
	expectClaim(59*time.Minute, false)
	expectClaim(1000*time.Hour, true)
	expectClaim(2*time.Hour, true) // a claim from a clock far ahead does not stop sweeps
}
