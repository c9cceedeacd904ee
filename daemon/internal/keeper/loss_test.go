package keeper_test

import (
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

func (r *rig) isFrozen() bool { return r.era().Frozen != nil }

func TestANewProcessFindsTheLossOfItsPredecessorsWrite(t *testing.T) {
	for name, end := range map[string]func(*host){
		"after a crash":     (*host).crash,
		"after a stop":      (*host).stop,
		"after a power cut": func(a *host) { a.crash(); a.disk.Reboot() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			a := r.serving("a")
			snapshot := r.etcd.Save()
			r.pass(reserve / 2)
			end(a)
			r.restore(snapshot)
			a.start()
			r.pass(3 * time.Second)
			frozen := r.era().Frozen
			r.expect(frozen != nil && frozen.LostHistory && frozen.Reason == record.Loss, "the freeze is %+v", frozen)
		})
	}
}

func TestANewProcessTakesNoSlotThatEtcdHasForgotten(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	a.stop()
	snapshot := r.etcd.Save()
	a.start()
	r.pass(time.Second)
	a.stop()
	r.serving("b").link.cut = true
	r.restore(snapshot)
	a.start()
	r.pass(2 * reserve)
	r.expect(r.isFrozen() && a.serves(), "it has no slot after the wait: %v", a.Report().Trouble)
}

func TestARestoreThatLostNoWriteOfAHostIsNoLossToIt(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	r.restore(r.etcd.Save())
	r.pass(reserve)
	r.expect(!r.isFrozen() && a.refusals == 0, "the era is %+v", r.era())
}

func TestAHostServesThroughoutALossThoughItHasRestartedSinceTheSnapshot(t *testing.T) {
	for name, restart := range map[string]func(*host){"never": nil, "after a crash": (*host).crash, "after a stop": (*host).stop} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a := r.serving("a")
			snapshot := r.etcd.Save()
			if r.pass(time.Second); restart != nil {
				restart(a)
				a.start()
			}
			r.pass(reserve / 2)
			a.refusals = 0
			r.restore(snapshot)
			r.pass(3 * reserve)
			r.expect(r.isFrozen() && a.refusals == 0 && a.Report().Trouble == nil, "it refused %d times: %v", a.refusals, a.Report().Trouble)
		})
	}
}

func TestAHostKeepsItsSlotWhenARestoreBringsBackAHoldThatHadEnded(t *testing.T) {
	r := newRig(t, 1)
	r.serving("founder").stop()
	operator, view := r.operator()
	slot := api.Slot{}
	r.check(operator.Hold(t.Context(), view, []record.SlotView{r.view(slot)}, record.Holder{Since: origin.Add(r.now)}))
	snapshot := r.etcd.Save()
	_, err := operator.EndHold(t.Context(), view, r.view(slot), origin.Add(r.now), origin.Add(r.now))
	r.check(err)
	a := r.serving("a")
	r.restore(snapshot)
	r.pass(2 * reserve)
	r.expect(r.isFrozen() && a.refusals == 0 && r.view(slot).Live(), "it refused %d times: %v", a.refusals, a.Report().Trouble)
}

func TestALossKeepsAnEarlierFreezeWhoeverRecordsIt(t *testing.T) {
	for name, firstIsUnaware := range map[string]bool{"a host that knew of it": false, "a host that did not": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			a, b := r.serving("a"), r.serving("b")
			snapshot := r.etcd.Save()
			r.pass(reserve / 2)
			b.link.cut = true
			operator, view := r.operator()
			_, err := operator.Freeze(t.Context(), view, record.Frozen{ID: "by hand", Reason: record.ByHand})
			r.check(err)
			a.round()
			a.crash()
			r.restore(snapshot)
			if b.link.cut = !firstIsUnaware; firstIsUnaware {
				r.await("b to record the loss", r.isFrozen)
			}
			a.start()
			r.pass(leaseTTL)
			era := r.era()
			r.expect(era.Frozen != nil && era.Frozen.LostHistory && era.Frozen.Reason == record.ByHand && len(era.Earlier) == 1, "the era is %+v: %+v", era, era.Frozen)
		})
	}
}

func TestALossThatAThawHasCoveredIsNotFoundAgain(t *testing.T) {
	r := newRig(t, 3)
	a, away, down := r.serving("a"), r.serving("away"), r.serving("down")
	away.link.cut = true
	down.crash()
	for range 2 {
		r.etcd.Wipe()
		r.await("the freeze", r.isFrozen)
		r.pass(reserve)
		r.thaw()
		r.pass(leaseTTL)
	}
	era := r.era().ID
	away.link.cut = false
	down.start()
	r.await("both to serve", func() bool { return away.serves() && down.serves() })
	r.expect(r.era().ID == era && !r.isFrozen() && a.refusals == 0, "the era is %+v", r.era())
}

// lowerMarkByHand lets another host into the slot of one that has crashed, long before its claim runs out.
func (r *rig) lowerMarkByHand() (crashed, other *host) {
	crashed = r.serving("a")
	crashed.crash()
	r.pass(leaseTTL + moment)
	_, mark := record.SlotPaths(r.settings.Layout, api.Slot{})
	r.put(mark, record.Encode(record.Mark{Until: origin.Add(r.now)}))
	slots := r.settings.Slots
	r.settings.Slots = 1
	other = r.serving("b")
	r.settings.Slots = slots
	return crashed, other
}

func TestAMarkThatIsLoweredByHandIsPutBackAboveWhatOthersUsedMeanwhile(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.lowerMarkByHand()
	r.pass(2 * time.Second)
	b.stop()
	r.pass(moment)

	a.start()
	a.round()
	a.skew = -2 * time.Second
	r.pass(reserve)
	r.expect(!r.isFrozen() && a.serves() && r.view(a.slot()).Live(), "it has not put its mark back: %v", a.Report().Trouble)
}

func TestAClaimThatRanOutBeforeALossIsNotExtended(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	snapshot := r.etcd.Save()
	r.pass(reserve / 2)
	a.link.cut = true
	b := r.serving("b")
	b.link.cut, a.link.cut = true, false
	r.restore(snapshot)
	r.pass(2 * reserve)
	r.expect(r.isFrozen() && a.serves(), "it has no slot after the wait: %v", a.Report().Trouble)
}

func TestASlotThatAnotherHostHasTakenIsGivenUpBeforeTheDiskAnswers(t *testing.T) {
	r := newRig(t, 2)
	r.settings.Slots = 2 // with none left, the state would keep it from issuing too
	a, b := r.lowerMarkByHand()
	a.start()
	a.Flush = func() error {
		r.now += time.Millisecond
		a.order()
		b.order()
		return a.State.Flush()
	}
	a.round()
	r.expect(a.slot() != b.slot(), "both have %s", a.slot())
}
