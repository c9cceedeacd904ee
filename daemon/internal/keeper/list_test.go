package keeper_test

import (
	"errors"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/daemon/internal/claim"
	"snowflaked/registry/record"
)

// isListedAlone reports whether the host's process is the only one on the list, and alive.
func (h *host) isListedAlone() bool {
	roster := h.rig.roster()
	_, alive := roster.Alive[h.registry.Identity()]
	return len(roster.Listed) == 1 && roster.Listed[0].Identity == h.registry.Identity() && roster.Listed[0].Host == h.name && alive
}

func TestAHostIsListedBeforeItHasASlotAndMarkedWhenItCounts(t *testing.T) {
	r := newRig(t, 1)
	a := r.add("a")
	a.start()
	r.pass(moment)
	r.expect(a.isListedAlone() && !a.serves() && !r.roster().Listed[0].Counting, "in a new cluster the list is %+v", r.roster())
	a.StartCounting()
	r.pass(moment)
	r.expect(r.roster().Listed[0].Counting, "it is not marked as counting")

	a.start()
	r.pass(moment)
	r.expect(a.isListedAlone() && r.roster().Listed[0].Counting, "after a crash the list is %+v", r.roster())
}

func TestOneLeaseHoldsAllKeysAndIsReplacedOnceItHasLapsed(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	lease := r.view(a.slot()).Lease
	r.pass(3 * leaseTTL)
	r.expect(r.view(a.slot()).Lease == lease && a.Detector.Latest().Self.Lease == lease, "it did not keep its one lease")

	a.link.cut = true
	r.pass(leaseTTL + moment)
	roster := r.roster()
	r.expect(len(roster.Listed) == 1 && len(roster.Alive) == 0 && !r.view(a.slot()).Live(), "with no lease the list is %+v", roster)
	a.link.cut = false
	r.pass(leaseTTL)
	r.expect(a.isListedAlone() && r.view(a.slot()).Live() && a.Report().Trouble == nil, "it is not back: %v", a.Report().Trouble)
	r.expect(a.refusals == 0, "it refused %d times", a.refusals)
}

func TestACleanStopLeavesTheListAndFreesTheSlot(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	slot := a.slot()
	a.stop()
	roster, view := r.roster(), r.view(slot)
	r.expect(len(roster.Listed)+len(roster.Alive) == 0 && view.Free(a.Read().WallMs()), "it left %+v and %+v", roster, view)
}

func TestAStopWithoutEtcdKeepsTheClaimAndThePlace(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	a.link.cut = true
	r.expect(a.Release(t.Context()) != nil && len(r.roster().Listed) == 1, "it left without etcd")
	r.check(a.State.Flush())
	a.start()
	r.pass(leaseTTL)
	r.expect(a.refusals == 0, "the next process refused %d times", a.refusals)
}

func TestAHostThatWasStruckOffWritesNothingUntilItIsListedAgain(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	slot, before := a.slot(), a.Detector.Latest()
	a.link.cut = true
	r.pass(leaseTTL + moment)
	operator, view := r.operator()
	r.check(operator.StrikeOff(t.Context(), view, []string{a.registry.Identity()}))
	a.link.cut = false
	applied, _ := a.registry.WriteSlot(t.Context(), claim.Write(before, r.view(slot), "late", a.Read().WallMs(), a.Read().WallMs()))
	r.expect(!applied && len(r.roster().Listed) == 0, "a write from before was applied")
	r.pass(leaseTTL)
	r.expect(a.isListedAlone() && r.view(slot).Live() && r.era().Frozen == nil, "it is not back: %v", a.Report().Trouble)
}

func TestAHostWhoseReceiptsWerePrunedGoesOnUnderANewIdentity(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	receipt := &pb.DeleteRangeRequest{Key: []byte(a.registry.Key(record.ReceiptsFolder + a.registry.Identity() + "/0"))}
	_, err := r.etcd.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: receipt}}}})
	r.check(err)
	r.put(record.PrunedKey, record.Encode(record.Pruned{Era: r.era().ID, Revision: r.etcd.Revision(), Identity: a.registry.Identity()}))
	r.pass(2 * reserve)
	r.expect(a.isListedAlone() && a.refusals+a.twins == 0 && !r.isFrozen(), "it refused %d times, and the list is %+v", a.refusals, r.roster())
}

func TestACopyLeavesItsRunningOriginalOnTheList(t *testing.T) {
	r := newRig(t, 2)
	a := r.serving("a")
	b := a.cloneMachine("b")
	b.disk.Reboot()
	b.start()
	r.await("the copy to serve", b.serves)
	r.pass(leaseTTL)
	own := a.Detector.Latest().Self.Listing
	r.expect(len(r.roster().Listed) == 2 && own != record.Listing{} && a.refusals+a.twins+b.twins == 0, "the list is %+v", r.roster())
}

// A backup whose host saw etcd go away counts as having followed it to the end.
func TestEtcdIsAwayOnlyIfItDoesNotAnswer(t *testing.T) {
	r := newRig(t, 1)
	a, away := r.serving("a"), false
	a.OnEtcdAway = func() { away = true }
	a.link.cut = true
	a.round()
	r.expect(away, "a read that failed was not noted")

	a.link.cut, away = false, false
	r.put(record.ClusterKey, `{"format":99}`)
	r.now += leaseTTL
	_, err := a.Step(t.Context())
	r.expect(errors.Is(err, record.ErrNewerFormat) && !away, "got %v; away: %t", err, away)
}
