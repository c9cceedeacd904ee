package keeper_test

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/clockguard/statedir"
)

func TestADiskThatIsRolledBackPastAReleaseResumesNothing(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	snapshot := a.disk.State
	a.stop()
	r.serving("b")
	a.disk.State, a.link.cut = snapshot, true
	a.start()
	r.pass(reserve)
	r.expect(a.hasDroppedItsClaims(), "it keeps %s", a.State.Memo().Claims)
}

func TestAStepForwardIsNotUsedBeforeTheDiskKnowsOfIt(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	a.skew = 2 * time.Second
	a.order()
	a.skew, a.disk.Memory = 0, nil
	a.start()
	r.pass(leaseTTL)
	r.expect(a.serves(), "it has not resumed: %v", a.Report().Trouble)
}

func TestACrashAfterAReleaseLeavesNoClaim(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	slot, crashed := a.slot(), (*host)(nil)
	a.link.afterTxn = func(*pb.TxnRequest) bool {
		if crashed == nil && r.view(slot).Mark.Token == "" {
			crashed = a.cloneMachine("a, after its crash")
		}
		return false
	}
	a.stop()
	crashed.link.cut = true
	crashed.start()
	r.serving("b")
	r.pass(reserve)
}

func TestACopyOfAStandaloneHostTakesAnotherSlotAndFreezes(t *testing.T) {
	r := newRig(t, 2)
	a := r.add("a")
	a.standalone = true
	a.start()
	r.pass(time.Second)
	a.stop()
	b := a.cloneMachine("b")
	b.disk.State, b.link.Etcd = b.disk.NewFile(a.disk.State.Data), r.newEtcd()
	b.link.RollBack(r.etcd.Save())
	a.start()
	b.start()
	r.pass(2 * reserve)
	r.expect(a.serves() && b.serves() && !r.isFrozen() && b.Detector.Latest().FrozenByLoss(), "the copy's era is %+v", b.Detector.Latest().Era)
}

func TestOtherEndpointsEndTheDaemon(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	a.stop()
	r.serving("b")
	a.endpoints, a.link.Etcd, a.mayExit = "elsewhere", r.newEtcd(), true
	a.start()
	r.pass(2 * leaseTTL)
	r.expect(a.Keeper == nil, "it is still running")
}

func TestTimeThatAStandaloneHostUsedWithoutEtcdStaysTakenAfterRecover(t *testing.T) {
	r := newRig(t, 1)
	a := r.add("a")
	a.standalone = true
	a.start()
	r.pass(time.Second)
	a.crash()
	r.pass(reserve)
	a.link.cut = true
	a.start()
	r.pass(5 * time.Second)
	_, err := statedir.Recover(&a.disk)
	r.check(err)
	a.link.cut, a.skew = false, -3*time.Second
	a.start()
	r.pass(2 * reserve)
	r.expect(a.serves(), "it has no slot: %v", a.Report().Trouble)
}
