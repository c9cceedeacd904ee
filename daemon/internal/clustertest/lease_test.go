package clustertest

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry/record"
)

func TestLeaseRevokedEarlyIsReplacedUnaided(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	finish := demandIDs(t, host)
	before := etcd.awaitRegistered(host.Status())
	check(t, etcd.registry.Revoke(t.Context(), before.Lease))
	etcd.awaitView(before.Slot, "the same claim under a new lease", func(view record.SlotView) bool {
		return view.Live() && view.Lease != before.Lease && view.Mark.Token == before.Mark.Token
	})
	finish()
}

func TestKeyDeletedUnderARenewingLeaseIsPutBack(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	finish := demandIDs(t, host)
	before := etcd.awaitRegistered(host.Status())
	etcd.do(clientv3.OpDelete(prefix+"slots/", clientv3.WithPrefix()))
	etcd.awaitView(before.Slot, "the same claim with a new key", func(view record.SlotView) bool {
		return view.Live() && view.HolderVersion != before.HolderVersion && view.Mark.Token == before.Mark.Token
	})
	finish()
}

func TestPartitionedHostKeepsItsReservationAndMovesOnOnceItsSlotIsTaken(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	cutOff, link := etcd.linkedHost("0-1")
	awaitExtension(t, cutOff.Start())
	slot := issued.draw(cutOff).Slot
	link.Cut()
	etcd.awaitLeaseEnd(slot)
	rival := etcd.host("0")
	rival.Config.Workers[0] = record.Range{Low: slot.Worker, High: slot.Worker}
	awaitRefusal(t, launch(t, rival), api.NoSlot, "is taken", "wait until")
	issued.draw(cutOff)

	end := etcd.snapshot().View(slot).Mark.Until
	setClock(rival, end)
	if first := issued.draw(rival); !first.Time().After(end) {
		t.Errorf("the rival issued %+v within a reservation until %s", first, end)
	}
	setClock(cutOff, end)
	cutOff.AwaitRefusal(api.NoSlot)
	link.Heal()
	if got := issued.draw(cutOff).Slot; got == slot {
		t.Errorf("two hosts issue in %s", slot)
	}
}
