package simulation

import (
	"time"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
)

// host is a machine: what outlasts a process.
type host struct {
	world       *world
	name        string
	slotsWanted int
	clock       *fakeClock
	running     *process // nil while the daemon is down

	disk   statedirtest.Disk
	backup hostBackup
	// rollbackUnseen is set from a rollback until a process has started on it.
	rollbackUnseen bool

	pausedUntil, partitionedUntil, diskFailsUntil, diskFullUntil, flushStallsUntil time.Duration

	// What the promises are checked against. The daemon sees none of it.
	highestID    api.ID // later orders must be above it
	flushedID    api.ID // highestID at the last flush
	asksFirst    bool   // a process found no live record, and none has tried etcd since
	stopped      bool   // the last process stopped cleanly, and flushed
	reservations []reservation
	servedAt     time.Duration
}

// hostBackup is a state directory as it was.
type hostBackup struct {
	state   statedirtest.File
	etcd    *snapshot // if it is inside
	flushes int
	// witnessed is set while the live record has outlasted the backup.
	witnessed bool
}

func newHost(w *world, name string, slotsWanted int) *host {
	h := &host{world: w, name: name, slotsWanted: slotsWanted, clock: &fakeClock{world: w}}
	h.disk.Boots = w.nextSerial()
	h.clock.correct()
	w.after(w.upTo(time.Second), h.start)
	return h
}

// kill ends the daemon at once, if it is running.
func (h *host) kill() {
	if p := h.running; p != nil {
		p.exit()
		p.unwind()
	}
}

func (h *host) cutOff(until time.Duration) {
	h.partitionedUntil = until
	h.suffer(partition, (until - h.world.now).String())
}

// loseMemory is the restart of a container.
//
// It leaves out the one stated limit: a rollback that no live record is left to show.
func (h *host) loseMemory() (lost bool) {
	if h.rollbackUnseen {
		return false
	}
	h.kill()
	h.disk.Memory, h.backup.witnessed = nil, false
	return true
}

// cutPower is a clean reboot too, if the daemon has just stopped.
func (h *host) cutPower() {
	if !h.loseMemory() {
		return
	}
	h.suffer(powerCut, "")
	h.disk.Boots, h.disk.State.ID.Device = h.world.nextSerial(), uint64(h.world.nextSerial())
	if !h.stopped || !h.world.standalone {
		h.reservations = nil
	}
	h.highestID = min(h.highestID, h.world.orderKeptAfterPowerCut(h.flushedID))
}

// replaceState is an operator's doing. Order is promised only from the host's own latest state.
func (h *host) replaceState(kind fault, state statedirtest.File) {
	h.suffer(kind, "")
	h.disk.State = state
	h.highestID, h.flushedID, h.reservations = 0, 0, nil
}

// copyFrom copies another host's files, or clones its volume or its whole machine.
func (h *host) copyFrom(kind fault, source *host) {
	if source == h || source.disk.State.Data == nil || !h.loseMemory() {
		return
	}
	state := source.disk.State
	h.disk.Boots = source.disk.Boots // containers on one kernel
	switch kind {
	case copiedState:
		state.ID.BirthNs = -int64(h.world.nextSerial())
	case clonedVolume:
		state.ID.Device = uint64(h.world.nextSerial())
	default:
		h.disk.Boots = h.world.nextSerial()
	}
	h.replaceState(kind, state)
	h.backup = hostBackup{}
}

func (h *host) takeBackup() {
	if h.rollbackUnseen {
		return
	}
	h.backup = hostBackup{state: h.disk.State, flushes: h.disk.Writes, witnessed: !h.world.noMemory}
	if h.world.standalone {
		h.backup.etcd = h.world.saveEtcd()
	}
}

// restore pours a backup into the state file, or rolls a snapshot of the file system back.
func (h *host) restore(kind fault) {
	w, state := h.world, h.backup.state
	if kind == restoredState {
		state.ID = h.disk.State.ID
	}
	exact := state.ID.BirthNs == h.backup.state.ID.BirthNs // as on a full disk, where the file is not replaced
	if state.Data == nil || exact && !h.backup.witnessed {
		return
	}
	if w.standalone {
		h.restoreStandalone(kind, state)
		return
	}
	h.kill()
	h.rollbackUnseen = exact
	h.replaceState(kind, state)
}

// restoreStandalone takes etcd back too, so only a right clock keeps IDs apart.
func (h *host) restoreStandalone(kind fault, state statedirtest.File) {
	w := h.world
	saved, err := statedir.Load(&statedirtest.Disk{State: h.backup.state}, h.clock)
	if w.checkFreeze().Era.Frozen != nil || w.lossUnrecorded || w.counts.faults[recovery]+w.counts.faults[tornWrite] > 0 || err != nil || saved.Memo().Home.ClusterID == "" || h.disk.Writes < h.backup.flushes+2 {
		return
	}
	h.kill()
	w.etcd.RollBack(h.backup.etcd.Snapshot)
	w.lossUnrecorded, h.rollbackUnseen = true, true
	w.ledger = ledger{byTick: map[slotTick][]stretch{}}
	h.replaceState(kind, state)
}

// runRecover is "snowflaked recover", which gives up order once.
func (h *host) runRecover() {
	h.kill()
	h.suffer(recovery, "")
	h.highestID, h.flushedID, h.reservations, h.backup = 0, 0, nil, hostBackup{}
	_, unreadable := statedir.Load(&statedirtest.Disk{State: h.disk.State}, h.clock)
	if w := h.world; unreadable != nil && h.disk.Etcd {
		// Nothing is left to vouch for its etcd. A freeze that is in force stands for this loss too.
		frozen := w.checkFreeze().Era.Frozen != nil
		w.lossUnrecorded = w.lossUnrecorded || !frozen
	}
	if _, err := statedir.Recover(&h.disk); err != nil {
		h.world.logf(h.name, "recover failed: %v", err)
	}
}
