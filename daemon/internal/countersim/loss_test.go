package countersim

import (
	"context"
	"time"

	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

// lossKind is a way in which etcd loses its tail.
type lossKind string

const (
	restore     lossKind = "a restore"
	bumpRestore lossKind = "a restore with a revision bump"
	rollBack    lossKind = "a data directory rolled back"
	wipe        lossKind = "a wipe"
)

var lossKinds = []lossKind{restore, bumpRestore, rollBack, wipe}

type snapshot struct {
	data etcdfake.Snapshot
	at   time.Duration
}

// loss is the writes between savedAt and at.
type loss struct {
	savedAt, at time.Duration
	// remembered holds the hosts to which etcd had acknowledged one of them.
	remembered map[*host]bool
	// stamp is the log index that the restored data names, or never if the loss shows to any host for good.
	stamp uint64
	// hiddenAt is from when a host with no memory has nothing to go by.
	hiddenAt time.Duration
	frozenAt time.Duration
}

func (w *world) save() (s snapshot) {
	w.locked(func() { s = snapshot{w.etcd.Save(), w.now()} })
	return s
}

// lose takes etcd back to a snapshot, and keeps it down for a while.
func (w *world) lose(kind lossKind, from snapshot, down time.Duration) {
	w.locked(func() { w.takeBack(kind, from, down) })
}

func (w *world) wipe() { w.lose(wipe, snapshot{}, 0) }

// split puts up another etcd from a snapshot. The old one goes on serving each host until it is moved.
func (w *world) split(kind lossKind, from snapshot) {
	w.locked(func() {
		w.logf("another etcd is put up")
		w.site = w.newSite(w.id + 1)
		w.takeBack(kind, from, 0)
	})
}

func (h *host) moveTo(s *site) {
	h.locked(func() {
		h.logf("%s is moved to etcd %d", h.name, s.id)
		if h.uses = s; h.running != nil {
			h.running.forgotten = true
		}
	})
}

func (w *world) takeBack(kind lossKind, from snapshot, down time.Duration) {
	l := &loss{savedAt: from.at, at: w.now(), remembered: map[*host]bool{}, hiddenAt: never, frozenAt: never}
	switch kind {
	case restore:
		w.etcd.Restore(from.data, 0)
	case bumpRestore:
		w.etcd.Restore(from.data, 1_000_000)
	case rollBack:
		w.etcd.RollBack(from.data)
	case wipe:
		w.etcd.Wipe()
		l.savedAt = 0
	}
	w.logf("%s takes etcd back to %s, down for %s", kind, l.savedAt, down)
	if l.stamp = stored[record.LogStamp](w.site, "log").Index; kind == wipe {
		l.stamp = uint64(never)
	}
	for _, h := range w.hosts {
		l.remembered[h] = h.wroteAt > l.savedAt
	}
	for _, p := range w.processes {
		p.forgotten = true
	}
	w.losses, w.downUntil, w.era = append(w.losses, l), w.now()+down, stored[record.Era](w.site, record.EraKey)
	w.observeLog()
}

func (w *world) observeLog() {
	index, _ := w.etcd.LogIndex(context.Background()) // the fake never fails
	for _, l := range w.losses {
		if index >= l.stamp || w.hidesLog && l.stamp != uint64(never) {
			l.hiddenAt = min(l.hiddenAt, w.now())
		}
	}
}

func (w *world) restartEtcd(down time.Duration) {
	w.locked(func() {
		w.logf("etcd restarts, down for %s", down)
		w.etcd.Restart()
		w.downUntil = w.now() + down
	})
}

// revokeLeases is an operator who revokes the lease of every key that begins so.
func (w *world) revokeLeases(beginning string) {
	w.locked(func() {
		w.logf("the leases of %q are revoked", beginning)
		for _, kv := range w.keys(beginning) {
			_ = w.etcd.Revoke(context.Background(), record.Lease(kv.Lease)) // most keys have none
		}
		for _, p := range w.processes {
			p.forgotten = true
		}
	})
}
