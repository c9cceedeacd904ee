package claim

import (
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// In these tests a time is so many milliseconds after base.
const base = 1_900_000_000_000

var cluster = record.ClusterView{Cluster: record.Cluster{Layout: api.DefaultLayout()}, History: record.History{Era: record.Era{ID: "first"}}, Examined: true}

// claimed is the span from 100 to 200, which etcd has shown.
func claimed(standing Standing) Claim {
	c := Claim{Span: Span{Token: "ours", FloorMs: base + 100, CeilingMs: base + 200}, Standing: standing, Since: utc(base + 100), Era: "first"}
	if standing == Bid {
		c.CeilingMs = 0
	}
	return c
}

func marked(token string, until int64) record.SlotView {
	return record.SlotView{Mark: record.Mark{Token: token, Until: utc(base + until)}, MarkVersion: record.Version{Revision: 1}}
}

func TestABidIsEmptyAndStartsAboveTheMark(t *testing.T) {
	for floorMs, view := range map[int64]record.SlotView{base + 100: marked("", 100), cluster.Layout.StartOf(0): {}} {
		if bid := NewBid(cluster, view, "ours", base+500); bid.FloorMs != floorMs || bid.CeilingMs != 0 || bid.Usable() {
			t.Errorf("got %+v, want the floor %d", bid, floorMs)
		}
	}
}

func TestSpansThatMeetShareNoTick(t *testing.T) {
	layout, err := api.ParseLayout("sonyflake", "", "")
	if err != nil {
		t.Fatal(err)
	}
	for mark := int64(base); mark < base+20; mark++ {
		_, last := Span{CeilingMs: mark}.Ticks(layout)
		if first, _ := (Span{FloorMs: mark}).Ticks(layout); first != last+1 || layout.StartOf(last) > mark || FirstNewTick(layout, mark) != first {
			t.Errorf("at %d one span ends with tick %d and the next starts with %d", mark, last, first)
		}
	}
}

func TestOnlyAReleaseLowersAMark(t *testing.T) {
	for _, c := range []struct{ mark, wanted, want int64 }{{200, 300, 300}, {200, 150, 200}, {250, 210, 250}, {50, 60, 200}} {
		if got := ExtendedMark(claimed(Confirmed), marked("ours", c.mark), base+c.wanted) - base; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAReleaseKeepsTheFloorAndTheUsedTime(t *testing.T) {
	for _, c := range []struct{ lastIssued, want int64 }{{-base, 100}, {50, 100}, {150, 150}, {900, 200}} {
		mark := ReleaseMark(claimed(Confirmed), marked("ours", 200), base+c.lastIssued)
		left, kept := AfterRelease(claimed(Confirmed), mark, true)
		if _, memberKeeps := AfterRelease(claimed(Confirmed), mark, false); mark != base+c.want || !kept || memberKeeps || left.CeilingMs != mark {
			t.Errorf("%+v: got %d and %+v", c, mark-base, left)
		}
	}
}

func TestTheFirstLeadIsShortOnlyInACrowdedPool(t *testing.T) {
	for _, c := range []struct {
		taken, size int
		want        time.Duration
	}{{0, 1, time.Hour}, {512, 1024, time.Hour}, {513, 1024, 30 * time.Second}} {
		if got := FirstLead(time.Hour, c.taken, c.size); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAnExtensionIsDueWhileThreeQuartersOfTheLeadAreLeft(t *testing.T) {
	for left, want := range map[time.Duration]time.Duration{60 * time.Minute: 15 * time.Minute, 45 * time.Minute: 0, -time.Hour: -45 * time.Minute} {
		if got := ExtendIn(left, time.Hour); got != want {
			t.Errorf("with %s left it is due in %s", left, got)
		}
	}
}
