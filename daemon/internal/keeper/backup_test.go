package keeper_test

import (
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// backup is the one slot as a backup has it, and that backup's key in etcd.
type backup struct {
	*rig
	registry *registry.Registry
	contents record.Contents
}

func (r *rig) startBackup() *backup {
	r.serving("founder").stop()
	b := &backup{rig: r}
	b.registry, _ = r.operator()
	b.registry.EnterEra(r.era().ID)
	lease, err := r.etcd.Grant(r.Context(), time.Hour)
	r.check(err)
	r.check(b.registry.Enlist(r.Context(), b.read(), registry.Enlistment{Lease: lease}))
	r.check(b.registry.StartBackup(r.Context(), b.read(), record.BackupKey{Era: r.era().ID}, ""))
	b.catchUp()
	return b
}

func (b *backup) read() record.ClusterView {
	view, err := b.registry.ReadCluster(b.Context())
	b.check(err)
	return view
}

func (b *backup) catchUp() {
	view := b.read()
	own, _ := view.OwnBackup()
	var err error
	own.Confirmed, err = b.registry.Touch(b.Context(), view)
	b.check(err)
	b.contents = record.Contents{History: b.read().History, At: origin.Add(b.now), Listed: b.roster().Listed, Slots: []record.SlotView{b.view(api.Slot{})}}
	b.check(b.registry.ConfirmBackup(b.Context(), view, own))
}

// refill puts the slot back and ends the freeze at once. The other host then takes the slot as soon as it may.
func (b *backup) refill(other *host) {
	b.await("the freeze", b.isFrozen)
	operator, view := b.operator()
	now := b.view(api.Slot{})
	_, err := operator.PutBackSlot(b.Context(), view, now, tally.SlotPass{Backup: b.contents, Cluster: view, Clock: origin.Add(b.now)}.PutBack(now, b.contents.Slots[0]))
	b.check(err)
	b.thaw()
	b.await(other.name+" to serve", other.serves)
	b.pass(reserve)
}

// waiting returns a host that has joined, and is then cut off with no slot.
func (b *backup) waiting() *host {
	h := b.add("waiting")
	h.start()
	h.skew = -time.Minute // no slot is free by this clock
	h.round()
	h.link.cut, h.skew = true, 0
	return h
}

func TestASlotIsUsedOnceABackupHasIt(t *testing.T) {
	r := newRig(t, 1)
	b := r.startBackup()
	a := r.add("a")
	a.start()
	r.pass(leaseTTL)
	r.expect(!a.serves() && a.Report().AwaitsBackup && r.view(api.Slot{}).Live(), "it does not wait: %v", a.Report().Trouble)
	b.catchUp()
	a.round()
	r.expect(a.serves() && a.Report().Trouble == nil, "it still waits: %v", a.Report().Trouble)
}

func TestARefillOpensNoSlotThatIsInUse(t *testing.T) {
	for name, behind := range map[string]time.Duration{"by one extension": reserve / 2, "by more than the margin": 70 * time.Second, "from before the claim": -1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			b := r.startBackup()
			other, a := b.waiting(), r.add("a")
			a.start()
			if r.pass(time.Second); behind > 0 {
				b.catchUp()
				r.await("a to serve", a.serves)
				a.refusals = 0
				r.pass(behind)
				r.expect(a.refusals == 0, "it refused %d times within the margin", a.refusals)
			}
			a.link.cut, other.link.cut = true, false
			r.etcd.Wipe()
			b.refill(other)
		})
	}
}

func TestAHostThatHasOutrunTheBackupGoesOnWhenThatCatchesUp(t *testing.T) {
	r := newRig(t, 1)
	b := r.startBackup()
	r.eachMoment = b.catchUp
	a := r.serving("a")
	r.eachMoment = nil
	r.await("a to refuse", func() bool { return !a.serves() })
	a.round()
	r.expect(a.Report().AwaitsBackup, "its trouble is %v", a.Report().Trouble)
	r.pass(reserve)
	b.catchUp()
	a.round()
	r.expect(a.serves(), "it still waits: %v", a.Report().Trouble)
}

func TestAClaimThatHadRunOutHidesNoLaterOneFromARefill(t *testing.T) {
	for name, restored := range map[string]bool{"wiped": false, "restored with its slot key": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			b := r.startBackup()
			r.eachMoment = b.catchUp
			earlier, snapshot := r.serving("earlier"), r.etcd.Save()
			r.pass(reserve / 2)
			earlier.link.cut = true
			later := r.serving("later")
			later.link.cut, earlier.link.cut, r.eachMoment = true, false, nil
			if r.restore(snapshot); !restored {
				r.etcd.Wipe()
			}
			r.await("the earlier host's mark", func() bool { return r.isFrozen() && r.view(api.Slot{}).Mark.Era == r.era().ID })
			b.refill(earlier)
		})
	}
}
