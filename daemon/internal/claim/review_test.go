package claim

import (
	"testing"

	"snowflaked/registry/record"
)

func TestReview(t *testing.T) {
	held := marked("ours", 200)
	held.HolderVersion.Revision = 1
	for name, c := range map[string]struct {
		was       Standing
		view      record.SlotView
		now       int64
		afterLoss bool

		outcome        Outcome
		standing       Standing
		floor, ceiling int64 // if it is usable
		lost           bool
	}{
		"a bid that landed":                  {was: Bid, view: marked("ours", 300), now: 150, floor: 100, ceiling: 300},
		"a bid still on its way":             {was: Bid, view: marked("", 100), now: 150, standing: Bid},
		"a bid that lost":                    {was: Bid, view: marked("theirs", 300), now: 150, outcome: Taken},
		"a bid on a slot used since":         {was: Bid, view: marked("", 120), now: 150, outcome: Taken},
		"an extension that landed":           {view: marked("ours", 300), now: 150, floor: 100, ceiling: 300},
		"taken by a faster clock":            {view: marked("theirs", 300), now: 150, outcome: Taken},
		"taken and released":                 {view: marked("", 200), now: 250, outcome: Taken},
		"held":                               {view: held, now: 150, outcome: Held},
		"our mark lowered":                   {view: marked("ours", 160), now: 150, floor: 100, ceiling: 200, lost: true},
		"the mark gone":                      {now: 150, outcome: PutBack, floor: 100, ceiling: 200, lost: true},
		"the mark gone, and the slot used":   {view: marked("", 140), now: 150, outcome: PutBack, floor: 140, ceiling: 200, lost: true},
		"the mark gone, and the slot in use": {view: marked("theirs", 180), now: 150, outcome: Taken, lost: true},
		"doubted, and ours":                  {was: Doubted, view: marked("ours", 200), now: 150, floor: 100, ceiling: 200},
		"doubted, and released":              {was: Doubted, view: marked("", 140), now: 150, outcome: Taken},
		"doubted, and the mark gone":         {was: Doubted, now: 150, outcome: PutBack, floor: 100, ceiling: 200, lost: true},
		"in use through a loss":              {afterLoss: true, now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"run out before a loss":              {afterLoss: true, view: marked("ours", 300), now: 250, outcome: Outlived, standing: Retired},
		"a bid across a loss":                {afterLoss: true, was: Bid, view: marked("ours", 300), now: 150, outcome: Outlived, standing: Retired},
		"retired, and not covered":           {afterLoss: true, was: Retired, view: marked("ours", 150), now: 150, standing: Retired},
		"retired, and covered":               {was: Retired, view: marked("ours", 200), now: 150, outcome: Covered},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := cluster
			if c.afterLoss {
				cluster.Era = "second"
			}
			got, outcome := Review(claimed(c.was), cluster, c.view, base+c.now)
			if lost := MarkLost(claimed(c.was), cluster, c.view); outcome != c.outcome || lost != c.lost {
				t.Fatalf("got outcome %d, lost %t", outcome, lost)
			}
			if !outcome.Gone() && (got.Standing != c.standing || got.Usable() && (got.FloorMs != base+c.floor || got.CeilingMs != base+c.ceiling)) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestNoSlotIsAcquiredOnAnUnexaminedOrSettlingCluster(t *testing.T) {
	if !MayAcquire(cluster) || MayAcquire(record.ClusterView{}) || MayAcquire(record.ClusterView{Examined: true, Settling: true}) {
		t.Error("only an examined cluster that is not settling should admit a claim")
	}
}

func TestAnEmptyClaimIsGivenUpOnlyWhileItLiesAhead(t *testing.T) {
	empty := Claim{Span: Span{Token: "ours", FloorMs: base, CeilingMs: base}}
	view := record.SlotView{Mark: record.Mark{Until: utc(base), Token: "ours"}}
	for nowMs, want := range map[int64]Outcome{base - 1: Unused, base: Stands} {
		if _, got := Review(empty, record.ClusterView{}, view, nowMs); got != want {
			t.Errorf("at %+d ms: got %d, want %d", nowMs-base, got, want)
		}
	}
}
