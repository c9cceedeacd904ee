package countersim

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/registry/record"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of TestStorm")
	seeds     = flag.Uint64("seeds", 24, "how many seeds TestStorm runs")
)

const (
	stormLasts = time.Minute
	// ampleSkip is more than a storm can count to.
	ampleSkip = 1 << 45
)

var counterNames = []string{"orders", "tickets"}

// weather is what a storm may do, and so what is demanded of the fleet.
type weather int

const (
	// noLoss has every fault but a loss, so every answer must be in order.
	noLoss weather = iota
	// allKnown has losses. No host forgets or stays away, and one keeps its backup up to each. So no operator may be needed.
	allKnown
	// Any other number has losses and every other fault.
	weathers = 4
)

// storm is a world under seeded faults.
type storm struct {
	*world
	weather weather
	ctx     context.Context
	// dice is for the faults alone, so that their schedule does not depend on the order of goroutines.
	dice      *rand.Rand
	users     sync.WaitGroup
	snapshots []snapshot
	images    map[*host][]image
	spared    *host
}

// TestStorm runs clients under a few kinds of fault, then calms the fleet.
func TestStorm(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 1))
			simulate(t, seed, 2+dice.IntN(3), func(w *world) {
				s := &storm{world: w, weather: weather(seed % weathers), dice: dice, images: map[*host][]image{}}
				s.rage()
				s.calm()
			})
		})
	}
}

func (s *storm) rage() {
	defer s.users.Wait()
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(context.Background(), stormLasts)
	defer cancel()
	s.locked(func() {
		s.hidesLog, s.troubledOne = s.dice.IntN(3) == 0, pick(s.dice, 3, 10, 30)
		s.latency = pick(s.dice, time.Millisecond, 10*time.Millisecond, 40*time.Millisecond)
		s.allowsExcuses, s.allowsTheCaseThatRemains = true, s.weather > allKnown
	})
	faults := s.chooseFaults()
	for _, h := range s.hosts {
		s.addClients(h)
	}
	if thawDice := s.newDice(); s.weather != allKnown {
		s.users.Go(func() { s.keepThawing(thawDice) })
	}
	s.snapshots = []snapshot{s.save()}
	for sleep(s.ctx, between(s.dice, 100*time.Millisecond, 4*time.Second)) {
		switch roll := s.dice.IntN(8); {
		case s.weather != noLoss && roll == 0:
			// Most of what can go wrong needs another fault at the very time.
			faults[s.dice.IntN(len(faults))]()
			s.loseHistory()
		case roll == 1:
			s.snapshots = append(s.snapshots, s.save())
			for _, h := range s.hosts {
				s.images[h] = append(s.images[h], h.image())
			}
		default:
			faults[s.dice.IntN(len(faults))]()
		}
	}
}

func (s *storm) newDice() *rand.Rand { return rand.New(rand.NewPCG(s.dice.Uint64(), 0)) }

func (s *storm) loseHistory() {
	kind, from, how := pick(s.dice, lossKinds...), pick(s.dice, s.snapshots...), s.dice.IntN(6)
	if how == 1 { // only the last moments are lost, so few hosts can tell
		from = s.save()
		time.Sleep(between(s.dice, 0, time.Second))
	}
	if s.weather == allKnown && !s.spareAKeeper() {
		return
	}
	if how == 0 {
		s.split(kind, from)
		for _, n := range s.dice.Perm(len(s.hosts)) {
			if time.Sleep(between(s.dice, 0, 4*time.Second)); s.hosts[n] != s.spared {
				s.hosts[n].moveTo(s.site)
			}
		}
		if s.spared != nil { // the old etcd is lost only when the last host leaves it
			s.spared.moveTo(s.site)
		}
		return
	}
	s.lose(kind, from, between(s.dice, 0, 3*time.Second))
	s.othersWrite(pick(s.dice, 0, 5000))
}

// chooseFaults takes about half of the kinds, as a few at a time reach states that all at once do not.
func (s *storm) chooseFaults() []func() {
	anyHost := func() *host {
		return pick(s.dice, slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h == s.spared })...)
	}
	wrongClock, wrongBy := anyHost(), pick(s.dice, 3*time.Second, 4*time.Minute, 48*time.Hour)
	kinds := []func(){
		func() { anyHost().cutOff(between(s.dice, 0, pick(s.dice, 3*time.Second, 20*time.Second, 2*reserve))) },
		func() { anyHost().pause(between(s.dice, 0, 20*time.Second)) },
		func() { s.restart(anyHost(), (*host).crash, pick(s.dice, then(), newContainer)) },
		func() { s.restart(anyHost(), (*host).stop, (*host).reboot) },
		func() { s.restartEtcd(between(s.dice, 0, 5*time.Second)) },
		func() { wrongClock.clockOffset.Store(int64(pick(s.dice, -wrongBy, 0, wrongBy))) },
		s.join,
		func() { s.locked(func() { s.etcd.Compact(s.etcd.Revision()) }) },
	}
	if s.weather != allKnown {
		kinds = append(kinds,
			s.freezeByHand,
			func() { s.revokeLeases(pick(s.dice, "", "blocks/", "backups/", "slots/")) },
			func() { s.restart(anyHost(), (*host).losePower) },
			func() { pick(s.dice, (*host).stop, (*host).crash)(anyHost()) }, // for good, unless another fault restarts it
			func() { anyHost().disk.Files.Fail(pick[error](s.dice, syscall.ENOSPC, nil)) },
			func() { s.harmBackup(anyHost()) },
			func() { s.replaceDirectory(anyHost()) },
		)
	}
	chosen := []func(){func() {
		h, lasting := anyHost(), between(s.dice, time.Second, 15*time.Second)
		s.locked(func() { h.badLinkUntil = s.now() + lasting })
	}}
	return append(chosen, slices.DeleteFunc(kinds, func(func()) bool { return s.dice.IntN(2) == 0 })...)
}

// spareAKeeper reports whether a host is following etcd, or was at the loss before. No fault hits that one until the next.
func (s *storm) spareAKeeper() bool {
	if s.until(0, func() bool { return s.era.Frozen != nil || s.lossIsPending(s.site) }) {
		return true
	}
	return slices.ContainsFunc(s.hosts, func(h *host) bool {
		p := h.process()
		if p == nil { // it has exited, as it was new and met a wiped etcd
			return false
		}
		own, _ := p.core.Operator.Views.Latest().OwnBackup()
		follows := own.Confirmed.Revision != 0 && s.until(0, func() bool {
			return len(s.keys(record.BackupsFolder+own.Identity)) > 0 && s.now() >= max(h.pausedUntil, h.cutOffUntil)
		})
		if follows {
			s.spared = h
		}
		return follows
	})
}

func (s *storm) restart(h *host, steps ...func(*host)) {
	for _, step := range steps {
		step(h)
	}
	h.launch()
}

func (s *storm) anyImage(of *host) image { return pick(s.dice, append(s.images[of], of.image())...) }

// harmBackup leaves it torn, with a wrong byte, gone, stale or another host's.
func (s *storm) harmBackup(h *host) {
	data := slices.Clone(h.disk.Files.Get(backup.FileName))
	how, where, other := s.dice.IntN(4), s.dice.Float64(), s.anyImage(pick(s.dice, h, pick(s.dice, s.hosts...)))
	switch at := int(where * float64(len(data))); {
	case how == 0:
		data = data[:at]
	case how == 1 && len(data) > 0:
		data[at]++
	case how == 2:
		data = other.files.Get(backup.FileName)
	default:
		data = nil
	}
	s.note("the backup of %s is harmed (%d)", h.name, how)
	h.disk.Files.Set(backup.FileName, data)
}

// replaceDirectory rolls a host's volume back, or gives it a copy of its own directory or of another's.
func (s *storm) replaceDirectory(h *host) {
	from := pick(s.dice, h, pick(s.dice, s.hosts...))
	i, copied := s.anyImage(from), s.dice.IntN(2) == 0
	h.crash()
	if h.install(i, copied); from != h || s.dice.IntN(2) == 0 {
		h.reboot()
	}
	h.launch()
}

func (s *storm) join() {
	const mostHosts = 6
	if len(s.hosts) < mostHosts {
		s.addClients(pick(s.dice, s.addHost, s.addHost, s.addHostWithNoBackup)().host)
	}
}

func (s *storm) freezeByHand() {
	if p := pick(s.dice, s.hosts...).process(); s.dice.IntN(3) == 0 && p != nil {
		s.users.Go(func() { _ = p.freeze() }) // the faults may refuse it
	}
}

// keepThawing is an operator, who waits while the fleet is split.
func (s *storm) keepThawing(dice *rand.Rand) {
	for sleep(s.ctx, between(dice, 100*time.Millisecond, 3*time.Second)) {
		var p *process
		s.locked(func() {
			if !slices.ContainsFunc(s.hosts, func(h *host) bool { return h.uses != s.site }) {
				p = pick(dice, s.hosts...).running
			}
		})
		if skip := pick[int64](dice, -1, 0, 1000, ampleSkip, ampleSkip); p != nil && s.frozen() {
			done := make(chan struct{})
			s.workers.Go(func() {
				defer close(done)
				_ = p.thaw(skip) // the next turn tries again
			})
			select {
			case <-done:
			case <-s.ctx.Done():
			}
		}
	}
}

func (s *storm) addClients(h *host) {
	for range 2 {
		dice := s.newDice()
		// A host that is nearly idle knows little, and so notices little.
		longestPause := pick(dice, 200*time.Millisecond, time.Second, 8*time.Second)
		s.users.Go(func() {
			for sleep(s.ctx, between(dice, 0, longestPause)) {
				var p *process
				s.locked(func() {
					if s.now() >= h.pausedUntil {
						p = h.running
					}
				})
				if p != nil {
					p.runAnyCommand(dice)
				}
			}
		})
	}
}

// runAnyCommand leaves the outcome to the ledger.
func (p *process) runAnyCommand(dice *rand.Rand) {
	name, later := pick(dice, counterNames...), between(dice, 1000*time.Hour, 2000*time.Hour).Milliseconds()
	switch dice.IntN(20) {
	case 0:
		p.swap(name)
	case 1:
		_, _ = p.add(name, record.MaxSharedAmount+1)
	case 2:
		_, _ = p.add(name, 1, counter.Op{Kind: counter.Rename, Key: named(name), To: "aside"}, counter.Op{Kind: counter.Rename, Key: named("aside"), To: name})
	case 3:
		_, _ = p.add(name, 1, counter.Op{Kind: counter.Expire, Key: named(name), Flags: counter.ExpireIn, ExpiryMs: later})
	case 4, 5:
		p.addExpiring("today")
	case 6, 7, 8, 9:
		if last, refusal := p.next(1 + dice.IntN(40)); refusal == nil && dice.IntN(12) == 0 {
			_ = p.floor(last + dice.Int64N(500))
		}
	case 10, 11, 12, 13:
		op := pick(dice, counter.Op{Kind: counter.Set}, counter.Op{Kind: counter.Set, Flags: counter.ExpireIn}, counter.Op{Kind: counter.Add}, counter.Op{Kind: counter.Add},
			counter.Op{Kind: counter.Delete}, counter.Op{Kind: counter.Expire, Flags: counter.ExpireIn}, counter.Op{Kind: counter.Persist})
		op.Key, op.Value, op.ExpiryMs = named(pick(dice, "stock", "seats")), dice.Int64N(2000)-1000, later
		p.change(op)
	default:
		_, _ = p.add(name, 1+dice.Int64N(7))
	}
}

// calm ends the faults. A thaw must then be all that any host needs to serve again.
func (s *storm) calm() {
	s.locked(func() {
		s.logf("calm")
		for _, h := range s.hosts {
			h.cutOffUntil, h.badLinkUntil, h.pausedUntil = 0, 0, 0
			h.disk.Files.Fail(nil)
		}
	})
	for range 2 { // a new host exits again if it comes before the cluster record
		for _, h := range s.hosts {
			if h.process() == nil {
				h.launch()
			}
		}
		time.Sleep(leaseTTL)
	}
	if s.weather == allKnown && !s.until(0, func() bool { return s.forked }) {
		s.expectHealed()
	}
	for try := 0; try < 3 && s.frozen(); try++ {
		_ = s.hosts[0].running.thaw(ampleSkip) // the storm's last thaw may come between
	}
	for _, h := range s.hosts {
		for _, name := range counterNames {
			total := h.running.mustAdd(name)
			s.locked(func() { s.checkTotal(name, total) })
		}
		h.running.mustDraw(5000)
	}
}

// expectHealed waits for a loss to be found, and for its freeze to end with no operator.
func (w *world) expectHealed() {
	w.t.Helper()
	w.until(leaseTTL, func() bool { return !w.lossIsPending(w.site) })
	if !w.until(2*leaseTTL, func() bool { return w.era.Frozen == nil }) {
		w.locked(func() {
			for _, key := range slices.Concat(w.keys(record.EraKey), w.keys("refill"), w.keys("reported/")) {
				w.logf("%s", key.Value)
			}
		})
		w.t.Fatal("the fleet has not healed")
	}
}
