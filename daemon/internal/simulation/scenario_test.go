package simulation

import (
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry/record"
)

var layouts = []api.Layout{
	must(api.ParseLayout("twitter", "", "")),
	must(api.ParseLayout("magic", "", "")),     // worker above datacenter
	must(api.ParseLayout("sonyflake", "", "")), // a 10 ms tick, and the sequence above the worker
	must(api.ParseLayout("time:41,datacenter:1,worker:5,sequence:2", "", "")),
	must(api.ParseLayout("time:39,worker:5,datacenter:1,sequence:1", "2020-01-01T00:00:00.003Z", "10ms")),
	must(api.ParseLayout("time:41,worker:5,sequence:3,datacenter:1", "", "")),
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// scenario is what stays the same throughout a run.
type scenario struct {
	settings      keeper.Settings
	pool          record.Pool
	slotsWanted   []int // by each host
	maxClockWait  time.Duration
	standalone    bool
	noMemory      bool // there is no place for a live record
	keepsBackup   bool
	losesHistory  bool // and so every clock is right
	hidesLogIndex bool // as a proxy does
	// Each run has only some kinds of fault, since together they would hide each other's effects.
	enabled   [faultKinds]bool
	callsOdds int // one call to etcd in this many goes wrong
	orderOdds int // one action in this many is an order
}

func (w *world) drawScenario() scenario {
	layout := pick(w, layouts...)
	datacenters, workers := min(pick(w, 1, 1, 2), layout.Datacenters()), pick(w, 1, 1, 2, 2, 3)
	mostSlots := 3
	if w.oneIn(30) {
		datacenters, workers, mostSlots = 1, 18, 8 // more than a keeper probes at once
	}
	hosts, kind := pick(w, 2, 2, 3, 3, 4), w.rand.IntN(16)
	if kind == 2 {
		hosts, datacenters, workers, mostSlots = 5, 1, 6, 1 // enough for two peers to be a minority
	}
	s := scenario{
		settings: keeper.Settings{
			Layout:      layout,
			Datacenters: record.Ranges{{High: datacenters - 1}},
			Workers:     record.Ranges{{High: workers - 1}},
			Reserve:     pick(w, 2*time.Second, 5*time.Second, 5*time.Second, 15*time.Second),
			LeaseTTL:    pick(w, 2*time.Second, 3*time.Second, 5*time.Second),
		},
		maxClockWait:  pick(w, 0, 10*time.Millisecond, 10*time.Millisecond, 50*time.Millisecond),
		noMemory:      w.oneIn(5),
		keepsBackup:   w.oneIn(5),
		hidesLogIndex: w.oneIn(2),
		callsOdds:     pick(w, 5, 10, 30),
		orderOdds:     pick(w, 2, 2, 3, 6),
	}
	if w.oneIn(20) {
		s.settings.Reserve, s.settings.LeaseTTL = pick(w, 2*time.Minute, 10*time.Minute), 10*time.Second
	}
	s.pool = must(record.NewPool(layout, s.settings.Datacenters, s.settings.Workers))
	for range hosts {
		slots := 1
		if layout.Step() == 1 && (mostSlots > 3 || w.oneIn(4)) {
			slots += w.rand.IntN(min(s.pool.Size(), mostSlots))
		}
		s.slotsWanted = append(s.slotsWanted, slots)
	}
	for kind := range s.enabled {
		s.enabled[kind] = w.oneIn(2)
	}
	// A duplicate needs a tick to come round twice, so most runs have that.
	s.enabled[clockRevisit] = !w.oneIn(5)
	losses := []fault{etcdRestored, etcdRolledBack, etcdWiped}
	switch kind {
	case 0, 1:
		s.standalone, s.keepsBackup, s.slotsWanted = true, false, s.slotsWanted[:1]
		s.set(false, losses...)
		s.set(false, copiedState, clonedVolume, clonedMachine, forkedMachine, lostLease, etcdRestart)
		s.set(true, cleanStop, partition, pick(w, powerCut, recovery))
	case 2:
		s.enabled = [faultKinds]bool{clockLeap: true, crash: true, partition: s.enabled[partition], lostReply: s.enabled[lostReply]}
	case 3, 4, 5, 6:
		s.losesHistory, s.keepsBackup = true, w.oneIn(2)
		// What etcd has forgotten is safe only from right clocks, and noticed only by hosts that remember it.
		s.set(false, clockNudge, clockStep, clockLeap, clockDrift, clockRevisit)
		s.set(false, copiedState, clonedVolume, clonedMachine, forkedMachine, restoredState, rolledBack, tornWrite)
		s.set(true, partition, cleanStop)
		s.set(false, losses...)
		s.set(true, pick(w, losses...), pick(w, etcdRestored, etcdRolledBack))
	default:
		s.set(false, losses...)
	}
	s.set(s.keepsBackup, stalledBackup)
	return s
}

func (s *scenario) set(enabled bool, kinds ...fault) {
	for _, kind := range kinds {
		s.enabled[kind] = enabled
	}
}
