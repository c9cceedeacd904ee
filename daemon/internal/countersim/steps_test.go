package countersim

import (
	"flag"
	"fmt"
	"testing"
	"time"
)

var stride = flag.Int("stride", 11, "the tests of each step try every so many writes")

// atEachStep runs a scenario again and again. In each run, at returns right after a later write to etcd,
// and before its answer. It returns that write's process.
func atEachStep(t *testing.T, steps, first int, scenario func(w *world, at func() *process)) {
	t.Helper()
	t.Parallel()
	for step := first % *stride; step < steps; step += *stride {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			t.Parallel()
			simulate(t, uint64(step), 2, func(w *world) {
				scenario(w, func() *process {
					reached, left := make(chan *process, 1), step
					w.locked(func() {
						w.onWrite = func(by *process) {
							if left--; left < 0 {
								w.onWrite = nil
								reached <- by
							}
						}
					})
					return <-reached
				})
			})
		})
	}
}

// endFreeze leaves it to the check of the thaw whether the fleet was right to go on by itself.
func (w *world) endFreeze(p *process) {
	w.until(leaseTTL, func() bool { return !w.lossIsPending(w.site) })
	if !w.until(leaseTTL+backedUp, func() bool { return w.era.Frozen == nil }) {
		w.check(p.thaw(1000))
	}
	time.Sleep(leaseTTL + time.Second) // for the lease of a host that has died with a backup
	p.changeEveryWay(9)
}

func TestFaultAtEachStepOfARefill(t *testing.T) {
	const writesOfARefill = 42
	for n, c := range []struct {
		name  string
		heals bool
		fault func(*host)
	}{
		{"crash", true, then((*host).crash, launch)},
		{"reboot", true, then((*host).stop, (*host).reboot, launch)},
		{"newcomer", true, func(h *host) { h.addHost() }},
		{"second wipe", true, func(h *host) { h.wipe() }},
		{"second loss of the last writes", true, func(h *host) { saved := h.save(); time.Sleep(time.Second / 50); h.lose(rollBack, saved, 0) }},
		{"full disk", true, fillDisk},
		{"power cut", false, then((*host).losePower, launch)},
		{"death", false, (*host).crash},
		{"retirement", false, (*host).stop},
	} {
		t.Run(c.name, func(t *testing.T) {
			atEachStep(t, writesOfARefill, n, func(w *world, at func() *process) {
				a, b, c3 := w.hosts[0].running, w.hosts[1].running, w.joined(w.addHostWithNoBackup)
				a.changeEveryWay(0)
				saved := w.save()
				b.changeEveryWay(1)
				time.Sleep(backedUp)
				a.changeEveryWay(2)
				c3.changeEveryWay(3)
				w.lose(lossKinds[n%len(lossKinds)], saved, 0)
				hit := at().host
				if c.fault(hit); c.heals {
					w.expectHealed()
				}
				if hit == a.host {
					a = b
				}
				w.endFreeze(a)
			})
		})
	}
}

func TestLossAtEachStepOfAChangeInTheFleet(t *testing.T) {
	const writesOfAChange = 35
	for n, c := range []struct {
		name   string
		change func(*host)
	}{
		{"a host joins", func(h *host) { h.joined(h.addHost).countOn() }},
		{"a host retires", func(h *host) { h.running.countOn(); h.stop(); h.joined(h.addHostWithNoBackup).countOn() }},
		{"a host restarts", func(h *host) { h.crash(); h.launch().countOn() }},
	} {
		t.Run(c.name, func(t *testing.T) {
			atEachStep(t, writesOfAChange, n, func(w *world, at func() *process) {
				a, b := w.hosts[0].running, w.hosts[1]
				a.changeEveryWay(0)
				changed := make(chan struct{})
				w.workers.Go(func() { defer close(changed); c.change(b) })
				at()
				w.lose(wipe, snapshot{}, backedUp)
				<-changed
				w.hosts[len(w.hosts)-1].crash()
				w.endFreeze(a)
			})
		})
	}
}

// countOn leaves the outcomes to the ledger.
func (p *process) countOn() {
	for range 3 {
		_, _ = p.add("orders", 1)
	}
}
