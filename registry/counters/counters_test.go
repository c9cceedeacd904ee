package counters_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

// edit changes every counter of an update alike.
type edit func(*record.Counter)

func (edit) Begin(record.ClusterView) {}

func (edit) Sending(_, _ []record.Counter) {}

func (e edit) Decide(counters []record.Counter) {
	for i := range counters {
		e(&counters[i])
	}
}

func adding(n int64) edit {
	return func(c *record.Counter) { c.Exists, c.Value, c.Writes = true, c.Value+n, 1 }
}

func setting(value, expiresMs int64) edit {
	return func(c *record.Counter) {
		c.Exists, c.Value, c.ExpiresMs, c.Exact, c.Writes = true, value, expiresMs, true, 1
	}
}

// counting is a host that remembers its last results as guesses, and counts its calls to etcd.
type counting struct {
	t     *testing.T
	store *counters.Store
	known counters.Known
	calls int
}

func newCounting(t *testing.T, etcd *etcdtest.Cluster, names ...string) *counting {
	t.Helper()
	c := &counting{t: t, store: storeOn(t, etcd)}
	c.store.Registry.Observe = func(time.Duration, error) { c.calls++ }
	for _, name := range names {
		c.known.Counters = append(c.known.Counters, record.Counter{CounterKey: record.CounterKey{Name: name}})
	}
	return c
}

// do returns the first counter's value.
func (c *counting) do(change edit) int64 {
	c.t.Helper()
	updated, err := c.store.Update(c.t.Context(), c.known, change)
	check(c.t, err)
	c.known = updated.Known
	for i := range c.known.Counters {
		counter := &c.known.Counters[i]
		counter.Writes, counter.Exact, counter.SetsExpiry = 0, false, false
	}
	return c.known.Counters[0].Value
}

// sharing returns two hosts that have raced for the counters, which are at 4.
func sharing(t *testing.T, etcd *etcdtest.Cluster, names ...string) (a, b *counting) {
	t.Helper()
	a, b = newCounting(t, etcd, names...), newCounting(t, etcd, names...)
	for _, host := range []*counting{a, b, a, b} {
		host.do(adding(1))
	}
	return a, b
}

func stored(t *testing.T, etcd *etcdtest.Cluster, folder string) string {
	t.Helper()
	var lines []string
	for _, kv := range etcd.Do(clientv3.OpGet(prefix+folder, clientv3.WithPrefix())).Get().Kvs {
		lines = append(lines, strings.TrimPrefix(string(kv.Key), prefix+folder)+" "+string(kv.Value))
	}
	return strings.Join(lines, "|")
}

func expectStored(t *testing.T, etcd *etcdtest.Cluster, folder, want string) {
	t.Helper()
	if got := stored(t, etcd, folder); got != want {
		t.Errorf("under %s is %q, want %q", folder, got, want)
	}
}

func TestCounterOfOneHostStaysOneValue(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	a := newCounting(t, etcd, "orders")
	for range 3 {
		a.do(adding(1))
	}
	expectStored(t, etcd, "counters/", `orders {"value":3}`)
}

func TestWrongGuessAfterManyRightOnesCostsTwoCallsMore(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	a := newCounting(t, etcd, "orders")
	for range 50 {
		a.do(adding(1))
	}
	newCounting(t, etcd, "orders").do(adding(1))
	a.calls = 0
	if got := a.do(adding(1)); got != 52 || a.calls != 3 {
		t.Errorf("got %d with %d calls", got, a.calls)
	}
}

func TestSharedCounterTakesOneCallWhateverOthersHaveAdded(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	a, b := sharing(t, etcd, "orders")
	const rounds = 100
	want, before := int64(4), a.calls+b.calls
	for n := range rounds {
		amount := rand.Int64N(2000) - 1000
		want += amount
		if got := []*counting{a, b}[n%2].do(adding(amount)); got != want {
			t.Fatalf("adding %d gives %d, want %d", amount, got, want)
		}
	}
	if calls := a.calls + b.calls - before; calls != rounds {
		t.Errorf("%d additions took %d calls", rounds, calls)
	}
}

func TestExactChangeOfASharedCounterSeesEveryAddition(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	a, b := sharing(t, etcd, "orders")
	b.do(adding(6))
	doubled := a.do(func(c *record.Counter) { c.Value, c.Exact, c.Writes = 2*c.Value, true, 1 })
	expectStored(t, etcd, "counters/", `orders {"base":20}`)
	if next := b.do(adding(1)); doubled != 20 || next != 21 {
		t.Errorf("got %d, then %d", doubled, next)
	}
	a.do((*record.Counter).Remove)
	expectStored(t, etcd, "counters/", "")
	if again := b.do(adding(1)); again != 1 {
		t.Errorf("after the deletion it gives %d", again)
	}
}

func TestFenceOfADeadHostAndPartsOfARecordPutByHandAreRemoved(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	a, b := sharing(t, etcd, "orders")
	etcd.Do(clientv3.OpPut(prefix+"counters/orders\t!fence", "DEAD"))
	if got := a.do(adding(1)); got != 5 {
		t.Errorf("behind the fence it gives %d", got)
	}
	expectStored(t, etcd, "counters/", `orders {"base":3}|orders`+"\t+1 ")
	a.do(adding(2))
	etcd.Do(clientv3.OpPut(prefix+"counters/orders", `{"value":500}`))
	b.do(adding(1))
	if got := stored(t, etcd, "counters/"); !strings.HasSuffix(got, ":501}") {
		t.Errorf("there is %q", got)
	}
}

func TestLargestUpdatesFitEtcdsLimits(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	var names []string
	for n := range counters.MaxUpdateKeys {
		names = append(names, fmt.Sprint("counter", n))
	}
	alone := newCounting(t, etcd, names...)
	for n := range int64(25) { // the last ones are expected to apply
		alone.do(setting(0, api.MaxUnixMs-n)) // each gets an entry in the index
	}

	a, b := sharing(t, etcd, names...)
	const twentyBits = 1<<20 - 1
	a.do(func(c *record.Counter) { c.Value, c.SetsExpiry, c.Writes = c.Value+twentyBits, true, 1 })
	if got := b.do(func(c *record.Counter) { setting(c.Value+1, 1)(c) }); got != 5+twentyBits {
		t.Errorf("got %d", got)
	}
}

func TestNamesKeepTheirKeysWhateverUnicodeAssigns(t *testing.T) {
	t.Parallel()
	etcd, _ := settled(t)
	newCounting(t, etcd, "a é\U000E0FFF%\t\u0085\u202e\xff").do(adding(1))
	expectStored(t, etcd, "counters/", "a é\U000E0FFF%25%09%C2%85%E2%80%AE%FF "+`{"value":1}`)
}

func TestListingFindsEveryCounterOnceHoweverItsKeysAreSpread(t *testing.T) {
	t.Parallel()
	etcd, store := settled(t)
	want := map[string]bool{}
	var puts []clientv3.Op
	for n := range 4000 {
		name := []string{fmt.Sprintf("user:%07d", n), fmt.Sprintf("%x", rand.Uint64()), fmt.Sprint("订单 ", n), strings.Repeat("z", 400) + fmt.Sprint(n)}[n%4]
		want[name] = true
		key := prefix + "counters/" + name
		puts = append(puts, clientv3.OpPut(key, `{"base":1}`), clientv3.OpPut(key+"\t+2", ""), clientv3.OpPut(key+"\t+4", ""))
	}
	puts = append(puts, clientv3.OpPut(prefix+"counters/absent\t!fence", "x"), clientv3.OpPut(prefix+"sequences/other", `{"value":1}`))
	for chunk := range slices.Chunk(puts, 128) {
		etcd.Do(clientv3.OpTxn(nil, chunk, nil))
	}
	for at := (registry.Cursor{}); !at.Done; {
		var page []record.Counter
		var err error
		page, at, err = counters.List(t.Context(), store.Registry, record.CounterKey{}, at, 0)
		check(t, err)
		for _, counter := range page {
			if !want[counter.Name] || counter.Value != 7 {
				t.Fatalf("%q is %d, and expected: %t", counter.Name, counter.Value, want[counter.Name])
			}
			delete(want, counter.Name)
		}
	}
	if len(want) > 0 {
		t.Errorf("%d counters were missed", len(want))
	}
}

func TestIndexFollowsACountersExpiry(t *testing.T) {
	t.Parallel()
	etcd, store := settled(t)
	noon := time.Date(2031, 5, 1, 12, 30, 0, 0, time.UTC)
	a := newCounting(t, etcd, "a/b")
	a.do(setting(1, noon.Add(-24*time.Hour).UnixMilli()))
	a.do(setting(1, noon.UnixMilli()))
	expectStored(t, etcd, "expiries/", "2031-05-01T12/a/b ")
	for after, want := range map[time.Duration]int{29 * time.Minute: 0, 30 * time.Minute: 1} {
		due, _, err := store.DueExpiries(t.Context(), noon.Add(after).UnixMilli(), registry.Cursor{})
		if err != nil || len(due) != want || want == 1 && due[0].Name != "a/b" {
			t.Errorf("after %s, %v is due (%v)", after, due, err)
		}
	}
	a.do(setting(1, 0))
	expectStored(t, etcd, "expiries/", "")
}

func TestOneHostSweepsInEachInterval(t *testing.T) {
	t.Parallel()
	_, store := settled(t)
	now := time.Now()
	expectClaim := func(after time.Duration, want bool) {
		t.Helper()
		if got, _, err := store.ClaimSweep(t.Context(), now.Add(after), time.Hour); err != nil || got != want {
			t.Errorf("after %s ClaimSweep = %t, %v", after, got, err)
		}
	}
	expectClaim(0, true)
	expectClaim(59*time.Minute, false)
	expectClaim(1000*time.Hour, true)
	expectClaim(2*time.Hour, true) // a claim from a clock far ahead does not stop sweeps
}
