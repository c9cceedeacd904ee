package countersim

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/record"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of TestStorm")
	seeds     = flag.Uint64("seeds", 24, "how many seeds TestStorm runs")
)

const stormLasts = time.Minute

var counterNames = []string{"orders", "tickets"}

// storm is a world under seeded faults.
type storm struct {
	*world
	ctx context.Context
	// dice is for the faults alone, so that their schedule does not depend on the order of goroutines.
	dice    *rand.Rand
	users   sync.WaitGroup
	backups []backup
}

// TestStorm runs clients under a few kinds of fault, then calms the fleet. Odd seeds lose history, and even ones do not.
func TestStorm(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 1))
			simulate(t, seed, 2+dice.IntN(3), func(w *world) {
				s := &storm{world: w, dice: dice}
				s.rage(seed%2 == 1)
				s.calm()
			})
		})
	}
}

func (s *storm) rage(losesHistory bool) {
	defer s.users.Wait()
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(context.Background(), stormLasts)
	defer cancel()
	s.locked(func() {
		s.hidesLog, s.troubledOne = s.dice.IntN(5) == 0, pick(s.dice, 3, 10, 30)
		s.latency = pick(s.dice, time.Millisecond, 10*time.Millisecond, 40*time.Millisecond)
	})
	faults := s.chooseFaults()
	for _, h := range s.hosts {
		s.addClients(h)
	}
	thawDice := s.newDice()
	s.users.Go(func() { s.keepThawing(thawDice) })
	s.backups = []backup{s.save()}
	for sleep(s.ctx, between(s.dice, 100*time.Millisecond, 4*time.Second)) {
		switch roll := s.dice.IntN(12); {
		case losesHistory && roll == 0:
			s.lose(pick(s.dice, lossKinds...), s.backups[s.dice.IntN(len(s.backups))], between(s.dice, 0, 3*time.Second))
			s.othersWrite(pick(s.dice, 0, 0, 5000))
		case losesHistory && roll < 4:
			s.backups = append(s.backups, s.save())
		default:
			faults[s.dice.IntN(len(faults))]()
		}
	}
}

func (s *storm) newDice() *rand.Rand { return rand.New(rand.NewPCG(s.dice.Uint64(), 0)) }

// chooseFaults takes about half of the kinds, as a few at a time reach states that all at once do not.
func (s *storm) chooseFaults() []func() {
	anyHost := func() *host { return pick(s.dice, s.hosts...) }
	wrongClock, wrongBy := anyHost(), pick(s.dice, 3*time.Second, 4*time.Minute, 48*time.Hour)
	chosen := []func(){func() {
		h, lasting := anyHost(), between(s.dice, time.Second, 15*time.Second)
		s.locked(func() { h.badLinkUntil = s.now() + lasting })
	}}
	for _, fault := range []func(){
		func() { anyHost().cutOff(between(s.dice, 0, pick(s.dice, 3*time.Second, 20*time.Second, 2*reserve))) },
		func() { s.restartHost(anyHost()) },
		func() { s.restartEtcd(between(s.dice, 0, 5*time.Second)) },
		func() { wrongClock.clockOffset.Store(int64(pick(s.dice, -wrongBy, 0, wrongBy))) },
		s.freezeByHand,
		s.join,
		func() { s.locked(func() { s.etcd.Compact(s.etcd.Revision()) }) },
		func() { s.revokeLeases(pick(s.dice, "", "blocks/", "receipts/", "slots/")) },
	} {
		if s.dice.IntN(2) == 0 {
			chosen = append(chosen, fault)
		}
	}
	return chosen
}

func (s *storm) restartHost(h *host) {
	if h.crash(); s.dice.IntN(2) == 0 {
		h.disk.Reboot()
	}
	h.launch()
}

func (s *storm) join() {
	const mostHosts = 6
	if len(s.hosts) < mostHosts {
		s.addClients(s.addHost())
	}
}

func (s *storm) freezeByHand() {
	if p := pick(s.dice, s.hosts...).process(); s.dice.IntN(3) == 0 {
		s.users.Go(func() { _, _ = p.operator.Freeze(p.ctx, "", false) }) // the faults may refuse it
	}
}

func (s *storm) keepThawing(dice *rand.Rand) {
	for sleep(s.ctx, between(dice, 100*time.Millisecond, 3*time.Second)) {
		var p *process
		s.locked(func() { p = pick(dice, s.hosts...).running })
		if p != nil && s.frozen() {
			_ = p.thaw(pick[int64](dice, 0, 0, 0, 1000)) // the next turn tries again
		}
	}
}

func (s *storm) addClients(h *host) {
	for range 2 {
		dice := s.newDice()
		// A host that is nearly idle knows little, and so notices little.
		longestPause := pick(dice, 100*time.Millisecond, 400*time.Millisecond, 8*time.Second)
		s.users.Go(func() {
			for sleep(s.ctx, between(dice, 0, longestPause)) {
				if p := h.process(); p != nil {
					p.runAnyCommand(dice)
				}
			}
		})
	}
}

// runAnyCommand leaves the outcome to the ledger.
func (p *process) runAnyCommand(dice *rand.Rand) {
	name := pick(dice, counterNames...)
	switch dice.IntN(16) {
	case 0:
		p.swap(name)
	case 1:
		_, _ = p.add(name, record.MaxSharedAmount+1)
	case 2:
		_, _ = p.add(name, 1, counter.Op{Kind: counter.Rename, Key: named(name), To: "aside"}, counter.Op{Kind: counter.Rename, Key: named("aside"), To: name})
	case 3:
		later := between(dice, 1000*time.Hour, 2000*time.Hour)
		_, _ = p.add(name, 1, counter.Op{Kind: counter.Expire, Key: named(name), Flags: counter.ExpireIn, ExpiryMs: later.Milliseconds()})
	case 4, 5:
		p.addExpiring("today")
	case 6, 7, 8, 9:
		if last, refusal := p.next("invoices", 1+dice.IntN(40)); refusal == nil && dice.IntN(12) == 0 {
			_ = p.floor(last + dice.Int64N(500))
		}
	default:
		_, _ = p.add(name, 1+dice.Int64N(7))
	}
}

// calm ends the faults. A thaw must then be all that any host needs to serve again.
func (s *storm) calm() {
	s.locked(func() {
		s.logf("calm")
		for _, h := range s.hosts {
			h.cutOffUntil, h.badLinkUntil = 0, 0
		}
	})
	time.Sleep(2 * leaseTTL)
	for _, h := range s.hosts {
		if h.running.ready(s.ctx) != nil { // it has exited, and its supervisor starts another
			s.restartHost(h)
			time.Sleep(2 * leaseTTL)
		}
	}
	if s.frozen() {
		s.check(s.hosts[0].running.thaw(0))
	}
	for _, h := range s.hosts {
		for _, name := range counterNames {
			total := h.running.mustAdd(name)
			s.locked(func() { s.checkTotal(name, total) })
		}
		h.running.mustDraw(5000)
	}
}

func (p *process) mustAdd(name string) int64 {
	p.t.Helper()
	value, refusal := p.add(name, 1)
	if refusal != nil {
		p.t.Fatalf("%s refuses to add: %v", p.name, refusal)
	}
	return value
}

func (p *process) mustDraw(count int) int64 {
	p.t.Helper()
	last, refusal := p.next("invoices", count)
	if refusal != nil {
		p.t.Fatalf("%s refuses a number: %v", p.name, refusal)
	}
	return last
}
