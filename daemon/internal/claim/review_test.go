package claim

import (
	"testing"

	"snowflaked/registry/record"
)

// begun is a mark up to 900 of a tenure that began at a time. It was written in an era.
func begun(from int64, era string) record.SlotView {
	view := marked("theirs", 900)
	view.Mark.From, view.Mark.Era = utc(base+from), era
	return view
}

func heldSince(since int64, view record.SlotView) record.SlotView {
	view.Holder.Since, view.HolderVersion.Revision = utc(base+since), 1
	return view
}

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
	}{
		"a bid that landed":                  {was: Bid, view: marked("ours", 300), now: 150, floor: 100, ceiling: 300},
		"a bid still on its way":             {was: Bid, view: marked("", 100), now: 150, standing: Bid},
		"a bid that lost":                    {was: Bid, view: marked("theirs", 300), now: 150, outcome: Taken},
		"a bid on a slot used since":         {was: Bid, view: marked("", 120), now: 150, outcome: Taken},
		"an extension that landed":           {view: marked("ours", 300), now: 150, floor: 100, ceiling: 300},
		"taken by a faster clock":            {view: marked("theirs", 300), now: 150, outcome: Taken},
		"taken and released":                 {view: marked("", 200), now: 250, outcome: Taken},
		"held":                               {view: held, now: 150, outcome: Held},
		"our mark lowered":                   {view: marked("ours", 160), now: 150, floor: 100, ceiling: 200},
		"the mark gone":                      {now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"the mark gone, and the slot used":   {view: marked("", 140), now: 150, outcome: PutBack, floor: 140, ceiling: 200},
		"the mark gone, and the slot in use": {view: marked("theirs", 180), now: 150, outcome: Taken},
		"doubted, and ours":                  {was: Doubted, view: marked("ours", 200), now: 150, floor: 100, ceiling: 200},
		"doubted, and released":              {was: Doubted, view: marked("", 140), now: 150, outcome: Taken},
		"doubted, and the mark gone":         {was: Doubted, now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"in use through a loss":              {afterLoss: true, now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"run out before a loss":              {afterLoss: true, view: marked("ours", 300), now: 250, outcome: Outlived, standing: Retired},
		"a bid across a loss":                {afterLoss: true, was: Bid, view: marked("ours", 300), now: 150, outcome: Outlived, standing: Retired},
		"retired, and not covered":           {afterLoss: true, was: Retired, view: marked("ours", 150), now: 150, standing: Retired},
		"retired, and covered":               {was: Retired, view: marked("ours", 200), now: 150, outcome: Covered},

		"an older mark brought back":          {afterLoss: true, view: begun(50, "first"), now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"an older mark, and doubted":          {afterLoss: true, was: Doubted, view: begun(50, "first"), now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"an older mark, and run out":          {afterLoss: true, view: begun(50, "first"), now: 250, outcome: Outlived, standing: Retired},
		"an older mark, and retired":          {afterLoss: true, was: Retired, view: begun(50, "first"), now: 150, outcome: Covered},
		"an older mark, and only a bid":       {afterLoss: true, was: Bid, view: begun(50, "first"), now: 150, outcome: Outlived, standing: Retired},
		"an older mark that was written anew": {afterLoss: true, view: begun(50, "second"), now: 150, outcome: Taken},
		"an older mark, with no loss":         {view: begun(50, ""), now: 150, outcome: Taken},
		"a later mark brought back":           {afterLoss: true, view: begun(120, "first"), now: 150, outcome: Taken},
		"a mark of no known age brought back": {afterLoss: true, view: marked("theirs", 900), now: 150, outcome: Taken},
		"an older hold brought back":          {afterLoss: true, view: heldSince(50, marked("", 40)), now: 150, outcome: PutBack, floor: 100, ceiling: 200},
		"an older hold, with no loss":         {view: heldSince(50, marked("", 40)), now: 150, outcome: Held},
		"a later hold brought back":           {afterLoss: true, view: heldSince(120, marked("", 40)), now: 150, outcome: Held},
		"a hold over our own mark":            {afterLoss: true, view: heldSince(50, marked("ours", 200)), now: 150, outcome: Held},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := cluster
			if c.afterLoss {
				cluster.Era.ID = "second"
			}
			got, outcome := Review(claimed(c.was), cluster, c.view, base+c.now)
			if outcome != c.outcome {
				t.Fatalf("got outcome %d", outcome)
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

func TestHoldBack(t *testing.T) {
	const marginMs = 50
	for name, c := range map[string]struct {
		was            Standing
		mark, backedUp int64
		standing       Standing
		ceiling        int64
	}{
		"a bid that no backup has":         {was: Bid, mark: 300, backedUp: -base, standing: Bid, ceiling: -base},
		"a bid that a backup has":          {was: Bid, mark: 300, backedUp: 300, ceiling: 300},
		"an extension within the margin":   {mark: 240, backedUp: 200, ceiling: 240},
		"an extension past the margin":     {mark: 300, backedUp: 200, ceiling: 250},
		"a resumed claim gains nothing":    {was: Doubted, mark: 300, backedUp: -base, ceiling: 200},
		"time once given is not withdrawn": {mark: 300, backedUp: 110, ceiling: 200},
	} {
		before := claimed(c.was)
		after, _ := Review(before, cluster, marked("ours", c.mark), base+150)
		if got := HoldBack(before, after, base+c.backedUp, marginMs); got.Standing != c.standing || got.CeilingMs != base+c.ceiling {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestSlotThatARefillKeepsIsTakenButIsNoPeer(t *testing.T) {
	kept := marked("theirs", 100)
	kept.Holder.Unheard, kept.HolderVersion.Revision, kept.Lease = true, 1, 1
	if peers := CompareClocks(base+900, []record.SlotView{kept}).Peers; peers != 0 || kept.Free(base+900) || !kept.InUse(base+900) {
		t.Errorf("it counts as %d peers, or as free", peers)
	}
}
