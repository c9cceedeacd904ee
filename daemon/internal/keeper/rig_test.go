package keeper_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

const (
	leaseTTL = 3 * time.Second
	reserve  = 20 * time.Second
	// moment is the step in which time passes.
	moment = 100 * time.Millisecond
)

var (
	origin      = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)
	errNoAnswer = errors.New("etcd did not answer")
)

// rig is a fleet on a fake etcd. At each moment every running host is asked for all the IDs of its tick.
type rig struct {
	*testing.T
	now      time.Duration
	etcd     *etcdfake.Etcd
	settings keeper.Settings
	hosts    []*host
	issuedBy map[api.ID]*host // the first ID of each slot and tick
	// eachMoment, if set, runs after the hosts.
	eachMoment func()
}

func newRig(t *testing.T, slots int) *rig {
	r := &rig{T: t, issuedBy: map[api.ID]*host{}, settings: keeper.Settings{
		Layout: api.DefaultLayout(), Datacenters: record.Ranges{{}}, Workers: record.Ranges{{High: slots - 1}}, Slots: 1, Reserve: reserve, LeaseTTL: leaseTTL,
	}}
	r.etcd = r.newEtcd()
	return r
}

func (r *rig) newEtcd() *etcdfake.Etcd { return etcdfake.New(func() time.Duration { return r.now }) }

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expect(holds bool, format string, args ...any) {
	r.Helper()
	if !holds {
		r.Errorf(format, args...)
	}
}

// host is a machine and its running process, if it has one.
type host struct {
	rig        *rig
	name       string
	disk       statedirtest.Disk
	standalone bool
	endpoints  string
	mayExit    bool
	skew       time.Duration
	link       *link

	*keeper.Keeper
	registry *registry.Registry
	waiting  bool // an order is
	// refusals counts the moments in which it gave no ID, and twins those that it has found.
	refusals, twins int
}

func (h *host) Read() clockguard.Reading {
	return clockguard.Reading{WallNs: origin.Add(h.rig.now + h.skew).UnixNano(), Mono: h.rig.now}
}

// link is a host's way to etcd.
type link struct {
	*etcdfake.Etcd
	cut bool
	// afterTxn, if set, may withhold the answer to a transaction that etcd has run.
	afterTxn func(*pb.TxnRequest) (withhold bool)
}

func (l *link) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	if l.cut {
		return nil, errNoAnswer
	}
	response, err := l.Etcd.Txn(ctx, request)
	if l.afterTxn != nil && l.afterTxn(request) {
		return nil, errNoAnswer
	}
	return response, err
}

func (l *link) Renew(ctx context.Context, lease record.Lease) error {
	if l.cut {
		return errNoAnswer
	}
	return l.Etcd.Renew(ctx, lease)
}

// add returns a machine that is not running yet.
func (r *rig) add(name string) *host {
	h := &host{rig: r, name: name, endpoints: "here", link: &link{Etcd: r.etcd}}
	r.hosts = append(r.hosts, h)
	return h
}

// serving starts a new host, and waits until it serves.
func (r *rig) serving(name string) *host {
	r.Helper()
	h := r.add(name)
	h.start()
	r.await(name+" to serve", h.serves)
	h.refusals = 0
	return h
}

// start ends the host's process as a crash would, and begins another.
func (h *host) start() {
	r := h.rig
	state, err := statedir.Load(&h.disk, h)
	r.check(err)
	// Every process of one etcd draws the same numbers, as twins do.
	watch, random := clockguard.NewWatch(h), rand.New(rand.NewPCG(1, uint64(len(h.endpoints))))
	h.registry = registry.On(h.link, etcdconn.Backend{Name: h.endpoints, Embedded: h.standalone}, registry.DefaultPrefix)
	h.Keeper, err = keeper.New(keeper.Config{
		Settings: r.settings, Store: h.registry, Standalone: h.standalone, State: state, Flush: state.Flush, Watch: watch, Rand: random,
		Detector: keeper.NewLossDetector(h.registry, func() time.Time { return origin.Add(r.now) }), Log: hclog.NewNullLogger(), Self: record.Holder{Host: h.name},
		Issuer: issuer.New(issuer.Config{Watch: watch, State: state, Rand: random, Stepped: func() {}}), Hooks: keeper.Hooks{OnTwin: func() { h.twins++ }},
	})
	r.check(err)
	h.disk.Etcd, h.waiting = h.standalone, false
}

func (h *host) crash() { h.Keeper = nil }

func (h *host) stop() {
	h.rig.check(h.Release(h.rig.Context()))
	h.rig.check(h.State.Flush())
	h.crash()
}

// cloneMachine returns a copy of the machine with its live record, as a fork is once its daemon has crashed.
func (h *host) cloneMachine(name string) *host {
	clone := h.rig.add(name)
	clone.disk, clone.standalone = h.disk, h.standalone
	clone.disk.Memory = maps.Clone(h.disk.Memory)
	for name, live := range clone.disk.Memory {
		clone.disk.Memory[name] = slices.Clone(live)
	}
	return clone
}

func (h *host) step() {
	_, err := h.Step(h.rig.Context())
	h.rig.check(h.State.Flush())
	if err != nil && h.mayExit {
		h.crash()
		return
	}
	h.rig.check(err)
}

// round makes the host's next round now.
func (h *host) round() {
	h.rig.now += 2 * moment
	h.Hurry()
	h.step()
}

// order asks for a whole tick, unless the last order is still waiting, or has just had this one.
func (h *host) order() {
	if h.Issuer.Serve(); h.waiting || h.State.LastIssuedMs() == h.Read().WallMs() {
		return
	}
	r, order := h.rig, &issuer.Order{}
	order.Done = func() {
		if h.waiting = false; order.Refusal != nil {
			h.refusals++
			return
		}
		first := order.Runs[0].First
		if earlier := r.issuedBy[first]; earlier != nil && !r.Failed() {
			r.Errorf("never twice: %s issued %d at %s, as %s did", h.name, first, r.now, earlier.name)
		}
		r.issuedBy[first] = h
	}
	if h.waiting = true; h.Issuer.Place(order, r.settings.Layout.PerTick()) {
		order.Done()
	}
}

func (h *host) serves() bool { return h.Issuer.Verdict() == nil }

func (h *host) slot() api.Slot {
	h.rig.Helper()
	spans := h.Issuer.Report().Spans
	if len(spans) != 1 {
		h.rig.Fatalf("%s has the spans %v: %v", h.name, spans, h.Report().Trouble)
	}
	return spans[0].Slot
}

func (r *rig) pass(d time.Duration) {
	for end := r.now + d; r.now < end; {
		r.now += moment
		for _, act := range []func(*host){(*host).step, (*host).order} {
			for _, h := range r.hosts {
				if h.Keeper != nil {
					act(h)
				}
			}
		}
		if r.eachMoment != nil {
			r.eachMoment()
		}
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := r.now + 10*reserve; !done(); r.pass(moment) {
		if r.now > deadline {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

// operator returns a registry that remembers nothing, and its view of the cluster.
func (r *rig) operator() (*registry.Registry, record.ClusterView) {
	operator := registry.On(r.etcd, etcdconn.Backend{}, registry.DefaultPrefix)
	view, err := operator.ReadCluster(r.Context())
	r.check(err)
	return operator, view
}

func (r *rig) era() record.Era {
	_, view := r.operator()
	return view.Era
}

func (r *rig) view(slot api.Slot) record.SlotView {
	operator, _ := r.operator()
	listing, err := operator.ListSlots(r.Context())
	r.check(err)
	return listing.View(slot)
}

func (r *rig) roster() record.Roster {
	operator, _ := r.operator()
	roster, err := operator.ReadRoster(r.Context())
	r.check(err)
	return roster
}

func (r *rig) thaw() {
	operator, view := r.operator()
	r.check(operator.Thaw(r.Context(), view, record.Refill{}, false))
}

func (r *rig) put(path, value string) {
	put := &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(registry.DefaultPrefix + "/" + path), Value: []byte(value)}}
	_, err := r.etcd.Txn(r.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{{Request: put}}})
	r.check(err)
}

// restore leaves no sign but the missing writes: the revision is higher than before, and so is the log index.
func (r *rig) restore(snapshot etcdfake.Snapshot) {
	r.etcd.Restore(snapshot, 1000)
	for range 1000 {
		r.put("../other", "")
	}
}
