package simulation

// fault is a kind of thing that goes wrong.
type fault int

const (
	clockNudge fault = iota
	clockStep
	clockLeap
	clockDrift
	clockRevisit
	crash
	crashAmidIO
	cleanStop
	powerCut
	lostMemory
	tornWrite
	failingDisk
	fullDisk
	stalledFlush
	copiedState
	clonedVolume
	clonedMachine
	restoredState
	rolledBack
	recovery
	pause
	partition
	lostLease
	lostRequest
	lateRequest
	lostReply
	etcdRestart
	etcdRestored
	etcdRolledBack
	etcdWiped
	forkedMachine
	stalledBackup
	faultKinds
)

var faultNames = [faultKinds]string{
	clockNudge: "small clock step", clockStep: "large clock step", clockLeap: "clock far ahead", clockDrift: "clock drift",
	clockRevisit: "clock set to a used tick", crash: "crash", crashAmidIO: "crash amid I/O", cleanStop: "clean stop",
	powerCut: "power cut", tornWrite: "torn write", failingDisk: "failing disk", stalledFlush: "stalled flush",
	copiedState: "state copied from another host", clonedVolume: "volume cloned", clonedMachine: "machine cloned",
	restoredState: "backup restored", rolledBack: "snapshot rolled back", fullDisk: "full disk", lostMemory: "live record lost",
	etcdRestart: "etcd restarted", etcdRestored: "etcd restored", etcdRolledBack: "etcd rolled back", etcdWiped: "etcd wiped",
	recovery: "recover", pause: "pause", partition: "partition", lostLease: "lost lease",
	lostRequest: "request lost", lateRequest: "request delayed", lostReply: "reply lost",
	forkedMachine: "machine forked with its memory", stalledBackup: "stalled backup",
}

func (f fault) String() string { return faultNames[f] }

// sight is something that a batch must have seen for its checks to mean anything.
type sight int

const (
	orderServed sight = iota
	orderWaited
	servedFromSeveralSlots
	servedWithoutEtcd
	servedAfterRestartWithoutEtcd
	refusedClockBehind
	refusedClockAhead
	refusedNoSlot
	refusedStorage
	slotChangedHands
	slotReleased
	lateWriteApplied
	markPutBack
	servedFromDiskAlone
	servedThroughLoss
	lossShownByReceiptsAlone
	thawedByOperator
	slotsOpenedByRefill
	hostStruckOff
	overlapEnded
	minorityFoundClockAhead
	minorityFoundClockBehind
	sightKinds
)

var sightNames = [sightKinds]string{
	orderServed: "order served", orderWaited: "order waited", servedFromSeveralSlots: "order served from several slots",
	servedWithoutEtcd: "order served without etcd", servedAfterRestartWithoutEtcd: "order served by a process that never reached etcd",
	refusedClockBehind: "CLOCKBEHIND", refusedClockAhead: "CLOCKAHEAD", refusedNoSlot: "NOSLOT", refusedStorage: "STORAGE",
	slotChangedHands: "slot changed hands", slotReleased: "slot released", lateWriteApplied: "write applied after its timeout",
	markPutBack: "mark put back", servedFromDiskAlone: "order served with neither etcd nor a live record",
	servedThroughLoss: "order served just after a loss", lossShownByReceiptsAlone: "loss that only a receipt shows",
	thawedByOperator: "thaw by an operator", slotsOpenedByRefill: "wait for slots ended by a refill", hostStruckOff: "host struck off the list",
	overlapEnded: "twins' overlap ended", minorityFoundClockAhead: "a minority finds a clock ahead", minorityFoundClockBehind: "a minority finds a clock behind",
}

func (s sight) String() string { return sightNames[s] }

// census counts what happened in a run or a batch.
type census struct {
	ids    int
	faults [faultKinds]int
	sights [sightKinds]int
}

func (t *census) add(other census) {
	t.ids += other.ids
	for kind, count := range other.faults {
		t.faults[kind] += count
	}
	for kind, count := range other.sights {
		t.sights[kind] += count
	}
}

func (w *world) seeIf(kind sight, seen bool) {
	if seen {
		w.counts.sights[kind]++
	}
}

// suffer records a fault at the moment when it takes effect.
func (h *host) suffer(kind fault, detail string) {
	h.world.counts.faults[kind]++
	if h.world.trace != nil {
		h.world.logf(h.name, "FAULT %s %s (clock %s)", kind, detail, moment(h.clock.Read().WallMs()))
	}
}
