package countersim

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
)

const (
	prefix    = registry.DefaultPrefix + "/"
	clusterID = "simulated"
	leaseTTL  = 10 * time.Second
	reserve   = time.Minute
)

// world is one etcd, its hosts, and all that their clients were told.
type world struct {
	t       *testing.T
	start   time.Time
	workers sync.WaitGroup
	hosts   []*host

	// mu guards the rest, and the hosts and processes. Nobody sleeps while holding it.
	mu   sync.Mutex
	rand *rand.Rand
	etcd *etcdfake.Etcd
	// downUntil is when etcd answers again after a restart.
	downUntil   time.Duration
	hidesLog    bool
	latency     time.Duration
	trace       []string
	troubledOne int // in so many calls on a bad link meets a mishap
	ledger
}

// simulate runs a scenario on a fleet that is open for work, and then checks every promise.
func simulate(t *testing.T, seed uint64, hosts int, scenario func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))) // past the layout's epoch
		w := &world{t: t, start: time.Now(), rand: rand.New(rand.NewPCG(seed, 0)), latency: 2 * time.Millisecond, troubledOne: 8}
		w.etcd = etcdfake.New(w.now)
		defer w.end()
		w.check(registry.On(w.etcd, etcdconn.Backend{}, prefix).CreateCluster(t.Context(), clusterID, api.DefaultLayout(), time.Second))
		w.othersWrite(1000)
		time.Sleep(2 * time.Second)
		for range hosts {
			w.addHost()
		}
		time.Sleep(time.Second)
		scenario(w)
		w.locked(w.checkPromises)
	})
}

func (w *world) end() {
	for _, h := range w.hosts {
		h.crash()
	}
	w.workers.Wait()
	time.Sleep(time.Minute) // for the calls that are still on their way
	if w.t.Failed() {
		w.t.Log("\n" + strings.Join(w.trace, "\n"))
	}
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) locked(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// logf needs the lock.
func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%12s ", w.now().Round(time.Microsecond))+fmt.Sprintf(format, args...))
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func pick[Choice comparable](r *rand.Rand, choices ...Choice) Choice {
	return choices[r.IntN(len(choices))]
}

// sleep returns false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// byHand, keys, put and freeze need the lock.
func (w *world) byHand(op *pb.RequestOp) *pb.ResponseOp {
	response, err := w.etcd.Txn(context.Background(), &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	if err != nil {
		panic(err)
	}
	return response.Responses[0]
}

func (w *world) keys(beginning string) []*mvccpb.KeyValue {
	get := &pb.RangeRequest{Key: []byte(prefix + beginning), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix + beginning))}
	return w.byHand(&pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: get}}).GetResponseRange().Kvs
}

func (w *world) put(key, value string) {
	w.byHand(&pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value)}}})
}

// storedEra is the era's record, read without the registry's help.
type storedEra struct {
	ID     string      `json:"id"`
	Frozen *api.Freeze `json:"frozen"`
}

func (w *world) era() (era storedEra) {
	for _, kv := range w.keys("era") {
		_ = json.Unmarshal(kv.Value, &era) // the registry wrote it
	}
	return era
}

func (w *world) frozen() (frozen bool) {
	w.locked(func() { frozen = w.era().Frozen != nil })
	return frozen
}

// othersWrite is another application on the same etcd, which moves its revision and its log on.
func (w *world) othersWrite(count int) {
	w.locked(func() {
		for range count {
			w.put("/other", "")
		}
	})
}
