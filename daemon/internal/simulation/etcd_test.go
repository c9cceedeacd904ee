package simulation

import (
	"context"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

// backup is a snapshot of etcd.
type backup struct {
	etcdfake.Snapshot
	revision int64
}

func (w *world) backend() etcdconn.Backend {
	return etcdconn.Backend{Name: "the simulated etcd", Embedded: w.standalone}
}

// startEtcd gives etcd a log of some length, as one that is in use has.
func (w *world) startEtcd() {
	w.etcd = etcdfake.New(w.elapsed)
	for range 100 {
		_ = w.etcd.Revoke(context.Background(), must(w.etcd.Grant(context.Background(), 0)))
	}
	w.observer = registry.On(w.etcd, w.backend(), registry.DefaultPrefix)
}

// look reads etcd as an operator would, past every fault.
func (w *world) look(slot api.Slot) record.Snapshot {
	return must(w.observer.ReadSlots(context.Background(), w.settings.Layout, []api.Slot{slot}))
}

func (w *world) view(slot api.Slot) record.SlotView { return w.look(slot).Slots[0] }

func (w *world) cluster() record.ClusterView { return w.look(api.Slot{}).Cluster }

func (w *world) saveEtcd() *backup { return &backup{w.etcd.Save(), w.etcd.Revision()} }

// loseHistory makes etcd forget, provided that every host could notice. A host that remembers nothing
// of what was lost, and gets to etcd before any that does, is beyond every design.
func (h *host) loseHistory(kind fault) {
	// Leases that run out and writes that arrive late move a restored etcd on by less than this.
	const margin = 16
	w, era := h.world, h.world.cluster().Era
	for _, witness := range w.hosts {
		seen := witness.flushedSeen()
		switch {
		case era == "" || seen.Era != era:
			return
		case kind == etcdRestored && (w.etcdBackup == nil || seen.LogIndex < 4*margin):
			return
		case kind == etcdRolledBack && (w.etcdBackup == nil || seen.Revision < w.etcdBackup.revision+margin):
			return
		}
	}
	switch kind {
	case etcdRestored:
		w.etcd.Restore(w.etcdBackup.Snapshot, pick[int64](w, 0, 1000))
	case etcdRolledBack:
		w.etcd.RollBack(w.etcdBackup.Snapshot)
	default:
		w.etcd.Wipe()
	}
	w.lostEra, w.mayFreeze = era, true
	h.suffer(kind, "")
}

func (h *host) flushedSeen() statedir.Seen {
	state, err := statedir.Load(&statedirtest.Disk{State: h.disk.State}, h.clock)
	if err != nil {
		return statedir.Seen{}
	}
	return state.Seen()
}

// checkFreeze holds the hosts to freezing after a loss, and at no other time.
func (w *world) checkFreeze() {
	switch cluster := w.cluster(); {
	case cluster.Freeze != nil && !w.mayFreeze:
		w.violate("false alarm: %s", cluster.Freeze.Cause)
	case w.mayFreeze && (cluster.Freeze == nil || cluster.Era == w.lostEra):
		w.violate("history was lost, and no host froze the cluster")
	}
}
