package countersim

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

const never = time.Duration(1 << 62)

// lossKind is a way in which etcd loses its tail.
type lossKind string

const (
	restore     lossKind = "a restore"
	bumpRestore lossKind = "a restore with a revision bump"
	rollBack    lossKind = "a data directory rolled back"
	wipe        lossKind = "a wipe"
)

var lossKinds = []lossKind{restore, bumpRestore, rollBack, wipe}

type backup struct {
	data etcdfake.Snapshot
	at   time.Duration
}

// loss is the writes between savedAt and at.
type loss struct {
	savedAt, at time.Duration
	// stamp is the log index that the restored data names.
	stamp uint64
	// hiddenAt is from when a host with no memory has nothing to go by.
	hiddenAt time.Duration
	frozenAt time.Duration
}

func (w *world) save() (b backup) {
	w.locked(func() { b = backup{w.etcd.Save(), w.now()} })
	return b
}

// lose takes etcd back to a backup, and keeps it down for a while.
func (w *world) lose(kind lossKind, from backup, down time.Duration) {
	w.locked(func() {
		l := &loss{savedAt: from.at, at: w.now(), hiddenAt: never, frozenAt: never}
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
		var stamp struct {
			Index uint64 `json:"index"`
		}
		for _, kv := range w.keys("log") {
			_ = json.Unmarshal(kv.Value, &stamp) // the registry wrote it
		}
		if l.stamp = stamp.Index; kind == wipe {
			l.stamp = uint64(never) // the missing cluster record stays evidence for every host
		}
		w.losses, w.downUntil = append(w.losses, l), w.now()+down
		for _, p := range w.processes {
			p.forgotten = true
		}
		w.observeEtcd()
	})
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

// observeEtcd follows the freezes and the log. It needs the lock.
func (w *world) observeEtcd() {
	era := w.era()
	fresh := era.Frozen != nil && era.Frozen.LostHistory && !slices.Contains(w.frozenEras, era.ID)
	if fresh {
		w.frozenEras = append(w.frozenEras, era.ID)
		w.logf("frozen: %s", era.Frozen.Cause)
	}
	index, _ := w.etcd.LogIndex(context.Background()) // the fake never fails
	for _, l := range w.losses {
		if fresh {
			l.frozenAt = min(l.frozenAt, w.now())
		}
		if index >= l.stamp || w.hidesLog && l.stamp != uint64(never) {
			l.hiddenAt = min(l.hiddenAt, w.now())
		}
	}
}
