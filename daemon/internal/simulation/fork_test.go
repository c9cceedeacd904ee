package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"snowflaked/api"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry/record"
)

// fork is a running machine that was copied with its memory. The two may overlap in the claims
// that they share, but only until one has written to etcd and the other has read.
type fork struct {
	at       time.Duration
	revision int64
	identity string
	claims   []claim.Claim
	// restarted is set if one of them ended first. Its next process resumes the claims under another identity,
	// and there is then no one moment at which the overlap must end. It must have once the faults do.
	restarted bool
	over      bool
}

// forkFrom replaces a machine with a copy of another, taken between two steps of its keeper.
func (h *host) forkFrom(source *host) {
	w, original := h.world, source.running
	if source == h || original == nil || source.slotsWanted != h.slotsWanted || !original.canBeForked() || !h.loseMemory() {
		return
	}
	h.suffer(forkedMachine, "from "+source.name)
	h.clock.setAt, h.clock.setToNs, h.clock.driftPPM = source.clock.setAt, source.clock.setToNs, source.clock.driftPPM
	h.pausedUntil, h.diskFailsUntil, h.diskFullUntil, h.flushStallsUntil = 0, 0, 0, 0
	h.highestID, h.flushedID, h.asksFirst, h.stopped, h.backup = source.highestID, source.flushedID, source.asksFirst, false, hostBackup{}
	h.reservations, source.reservations = nil, nil

	// One step on an etcd of its own ties a new process's parts together. Then it is given the original's memory.
	twin := &process{host: h, rehearsal: w.saveEtcd().open()}
	h.disk.Memory = map[string][]byte{}
	h.copyDisk(source)
	check(twin.build())
	must(twin.keeper.Step(context.Background()))
	awaitJournals()
	h.copyDisk(source)
	twin.copyMemory(original)

	f := &fork{at: w.now, revision: w.etcd.Revision(), identity: original.registry.Identity(), claims: original.storedClaims()}
	w.forks, original.fork, twin.fork = append(w.forks, f), f, f
	h.running = twin
	pick(w, original, twin).reconnects += pick[uint64](w, 0, 2)
	twin.run()
	w.orderTogether(h, source)
}

func (p *process) canBeForked() bool {
	_, urgent := p.state.FlushDue()
	unshared := len(p.sharedClaims()) == 0 && (p.fork == nil || p.fork.over)
	return p.idle && !p.stopping && len(p.orders) == 0 && !urgent && !p.diskFailed && unshared && p.keeper.Report().Joined
}

func (h *host) copyDisk(source *host) {
	memory := h.disk.Memory // an open live record refers to it
	h.disk = source.disk
	h.disk.Memory, h.disk.Files = memory, source.disk.Files.Clone()
	for name, live := range source.disk.Memory {
		memory[name] = slices.Clone(live)
	}
}

func (p *process) copyMemory(original *process) {
	parts := func(p *process) []any {
		return []any{p.keeper, p.keeper.Detector, p.keeper.Watch, p.issuer, p.state, p.registry}
	}
	copies := copier{}
	for n, part := range parts(original) {
		copies[reflect.ValueOf(part).UnsafePointer()] = reflect.ValueOf(parts(p)[n])
	}
	for _, part := range parts(original) {
		from := reflect.ValueOf(part)
		copies.copy(copies[from.UnsafePointer()].Elem(), from.Elem())
	}
	for n, source := range original.sources {
		*p.sources[n] = *source
	}
	p.rehearsal, p.clockRecord, p.reachedEtcd = nil, original.clockRecord, original.reachedEtcd
	p.reconnects, p.receipts = original.reconnects, maps.Clone(original.receipts)
	p.state.RecordSeen(p.state.Seen()) // signals are not copied, and the original may have a flush to come
}

// copier copies data, and leaves the ties between the parts and to the outside as they are.
// It maps each part of the original to the same part of the copy.
type copier map[unsafe.Pointer]reflect.Value

func (c copier) copy(to, from reflect.Value) {
	unlocked := func(v reflect.Value) reflect.Value { return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem() }
	to, from = unlocked(to), unlocked(from)
	kind, isA := to.Kind(), func(types ...reflect.Type) bool { return slices.Contains(types, to.Type()) }
	switch {
	case kind == reflect.Func, kind == reflect.Chan, isA(reflect.TypeFor[*rand.Rand](), reflect.TypeFor[[]chan struct{}]()):
	case kind == reflect.Interface && !isA(reflect.TypeFor[error](), reflect.TypeFor[health.Condition](), reflect.TypeFor[health.Refusal]()):
	case kind == reflect.Struct:
		for n := range to.NumField() {
			c.copy(to.Field(n), from.Field(n))
		}
	case kind == reflect.Slice && !from.IsNil():
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for n := range from.Len() {
			to, from := to.Index(n), from.Index(n)
			if to.Kind() == reflect.Pointer {
				to.Set(reflect.New(to.Type().Elem()))
				to, from = to.Elem(), from.Elem()
			}
			c.copy(to, from)
		}
	case kind == reflect.Pointer && c[from.UnsafePointer()].IsValid():
		to.Set(c[from.UnsafePointer()])
	default:
		to.Set(from) // what other pointers and maps lead to is never changed
	}
}

// sharedClaims returns the forks in whose claims the process may still overlap with another, by slot.
func (p *process) sharedClaims() (shared map[api.Slot]*fork) {
	for _, f := range p.world.forks {
		for _, c := range f.claims {
			if !f.over && p.keepsToken(c.Token) {
				if shared == nil {
					shared = map[api.Slot]*fork{}
				}
				shared[c.Slot] = f
			}
		}
	}
	return shared
}

// noteTwinsWrite looks in a read for a receipt that the other has left since the fork.
func (p *process) noteTwinsWrite(cluster record.ClusterView) {
	for lane, receipt := range cluster.Receipts {
		if f := p.fork; f != nil && strings.HasPrefix(lane, f.identity) && receipt.Revision > f.revision && !p.receipts[receipt.Value] {
			p.readTwinsWrite = true
		}
	}
}

// endOverlap follows a step of the keeper. A disk that has failed may still have the claims.
func (p *process) endOverlap() {
	if f := p.fork; p.readTwinsWrite && !p.diskFailed && !f.restarted && !f.over {
		f.over = true
		p.world.seeIf(overlapEnded, len(f.claims) > 0)
		p.world.logf(p.name, "has read its twin's write")
	}
	p.readTwinsWrite = false
}
