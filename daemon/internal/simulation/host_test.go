package simulation

import (
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
)

// host is a machine: what outlasts a process.
type host struct {
	world       *world
	name        string
	slotsWanted int
	clock       *fakeClock
	boot        uint64
	running     *process // nil while the daemon is down

	files, durable, backup directory

	pausedUntil, partitionedUntil, diskFailsUntil, flushStallsUntil time.Duration

	// What the promises are checked against. The daemon sees none of it.
	highestID    api.ID // later orders must be above it
	flushedID    api.ID // highestID at the last flush
	reservations []reservation
	servedAt     time.Duration
}

func newHost(w *world, name string, slotsWanted int) *host {
	h := &host{world: w, name: name, slotsWanted: slotsWanted, clock: &fakeClock{world: w}, boot: w.nextSerial()}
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

func (h *host) cutPower() {
	h.kill()
	h.suffer(powerCut, "")
	h.loseUnflushed()
	h.boot, h.reservations = h.world.nextSerial(), nil
	flushedID := h.flushedID
	h.highestID = min(h.highestID, h.world.orderKeptAfterPowerCut(flushedID))
	h.sync()
	h.flushedID = flushedID // the margin is not in the file until a daemon has flushed it
}

// replaceFiles is an operator's doing. Order is promised only from the host's own latest state file.
func (h *host) replaceFiles(kind fault, files directory) {
	h.suffer(kind, "")
	flushedID := h.flushedID
	h.files, h.reservations = files, nil
	if kind != restoredClaims {
		h.highestID, flushedID = 0, 0
	}
	h.sync()
	h.flushedID = flushedID
}

func (h *host) copyFrom(source *host) {
	if source == h || source.files.state.data == nil {
		return
	}
	h.kill()
	if h.world.oneIn(2) {
		h.boot = source.boot // containers on one kernel
	}
	h.replaceFiles(copiedState, directory{h.newFile(source.files.state.data), h.newFile(source.files.claims.data)})
}

func (h *host) restore(kind fault) {
	// A state file put back while the clock reads the time of its writing cannot be told from the
	// original, unless the claim file is put back too. That is a known gap in rule 7, so it is left out.
	sinceWritten := time.Duration(h.clock.Read().WallNs - h.backup.state.id.ChangedNs)
	if h.backup.state.data == nil || kind == restoredState && -time.Second <= sinceWritten && sinceWritten <= 100*time.Millisecond {
		return
	}
	h.kill()
	files := h.files
	if kind != restoredClaims {
		files.state = h.overwritten(files.state, h.backup.state)
	}
	if kind != restoredState {
		files.claims = h.overwritten(files.claims, h.backup.claims)
	}
	h.replaceFiles(kind, files)
}

// runRecover is "snowflaked recover", which gives up order once.
func (h *host) runRecover() {
	h.kill()
	h.suffer(recovery, "")
	h.highestID, h.flushedID, h.reservations = 0, 0, nil
	if _, err := clockguard.Recover(disk{&process{host: h}}); err != nil {
		h.world.logf(h.name, "recover failed: %v", err)
	}
}
