package keeper_test

import (
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// writeAsTwin leaves a receipt under the host's identity, as a process with its memory would.
func (h *host) writeAsTwin(receipt string) {
	h.rig.put(record.ReceiptsFolder+h.registry.Identity()+"/0", receipt)
}

func (h *host) hasDroppedItsClaims() bool { return !h.serves() && h.State.Memo().Claims == nil }

func TestAWriteUnderItsIdentityMakesAHostTakeAnotherSlot(t *testing.T) {
	r := newRig(t, 2)
	a := r.serving("a")
	slot, identity := a.slot(), a.registry.Identity()
	a.writeAsTwin("strange")
	a.round()
	r.expect(a.twins == 1 && a.registry.Identity() != identity && a.slot() != slot, "it goes on in %s", a.slot())
	r.expect(r.view(slot).Mark.Token != "" && len(r.roster().Listed) == 2 && r.era().Frozen == nil, "it has touched what is its twin's")
}

func TestOneReadIsEnoughToStopATwin(t *testing.T) {
	for name, then := range map[string]func(*host){
		"in a round": (*host).round,
		"at a stop":  func(a *host) { _ = a.Release(a.rig.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a := r.serving("a")
			a.writeAsTwin("strange")
			a.link.afterTxn = func(*pb.TxnRequest) bool {
				a.link.cut = true
				return false
			}
			then(a)
			r.expect(a.hasDroppedItsClaims(), "it keeps %s", a.State.Memo().Claims)
		})
	}
}

func TestATwinIsFoundThoughBothWereForkedWithAWriteInDoubt(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	view := a.Detector.Latest()
	var sent string
	a.link.afterTxn = func(request *pb.TxnRequest) bool {
		if ops := request.GetSuccess()[0].GetRequestTxn().GetSuccess(); len(ops) > 0 {
			sent = string(ops[len(ops)-1].GetRequestPut().GetValue())
		}
		return false
	}
	applied, err := a.registry.WriteSlot(t.Context(), record.SlotWrite{Cluster: view, Seen: record.SlotView{Slot: a.slot()}})
	r.check(err)
	nonce, first := strings.CutSuffix(sent, ".1 0 0 0")
	r.expect(!applied && first, "the write was applied, or its receipt is %q", sent)
	a.writeAsTwin(nonce + ".2 0 0 0")
	a.round()
	r.expect(a.hasDroppedItsClaims(), "it keeps %s", a.State.Memo().Claims)
}

func TestATwinThatHasRestartedIsFoundByItsMark(t *testing.T) {
	r := newRig(t, 2)
	a := r.serving("a")
	b := a.cloneMachine("b")
	b.start()
	b.round()
	a.round()
	r.pass(reserve)
	r.expect(a.twins == 1 && b.twins == 0 && a.slot() != b.slot(), "they have %s and %s", a.slot(), b.slot())
}

func TestATwinDoesNotReleaseWhatTheOtherUses(t *testing.T) {
	r := newRig(t, 1)
	a := r.serving("a")
	b := a.cloneMachine("b")
	b.start()
	b.round()
	a.stop()
	b.link.cut = true
	r.add("c").start()
	r.pass(reserve)
}

func TestHostsThatDrawTheSameNumbersBidWithDifferentTokens(t *testing.T) {
	r := newRig(t, 1)
	r.serving("founder").stop()
	r.pass(moment)
	a, b := r.add("a"), r.add("b")
	a.start()
	b.start()
	// b wins the slot just after a has found it free, and a does not learn that its bid has lost.
	a.link.afterTxn = func(request *pb.TxnRequest) bool {
		if b.Report().Joined {
			a.link.afterTxn = nil
			return true
		}
		if lists := request.GetSuccess()[0].GetRequestRange(); strings.HasSuffix(string(lists.GetKey()), "slots/00/00") {
			b.step()
		}
		return false
	}
	a.step()
	r.expect(b.slot() == api.Slot{} && a.State.Memo().Claims != nil, "a has no bid in doubt")
	b.link.cut = true
	r.pass(reserve / 2)
	r.expect(!a.serves(), "a has taken the slot")
}
