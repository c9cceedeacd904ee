package api_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

func layoutOf(t *testing.T, fields, epoch, tick string) api.Layout {
	t.Helper()
	layout, err := api.ParseLayout(fields, epoch, tick)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// The first three IDs are from the documentation of Discord and X, and the tests of go-katsubushi.
func TestPublishedIDsDecode(t *testing.T) {
	for _, c := range []struct {
		layout string
		id     api.ID
		want   string
	}{
		{"discord", 175928847299117063, "2016-04-30T11:18:25.796Z 1/0 7"},
		{"twitter", 1050118621198921728, "2018-10-10T20:19:24.211Z 10/27 0"},
		{"katsubushi", 354101311794212865, "2017-09-04T03:12:11.615Z 0/999 1"},
		{"magic", 1000<<22 | 196<<14 | 2<<12 | 5, "2016-12-31T16:00:01.000Z 2/196 5"},
		{"sonyflake", 100<<24 | 3<<16 | 513, "2014-09-01T00:00:01.000Z 0/513 3"},
		{"js53", 1<<53 - 1, "2095-09-07T15:47:35.551Z 0/31 127"},
	} {
		parts, err := layoutOf(t, c.layout, "", "").Decode(c.id)
		if got := fmt.Sprint(api.FormatTime(parts.Time()), " ", parts.Slot, " ", parts.Sequence); err != nil || got != c.want {
			t.Errorf("%s %d: got %s, %v; want %s", c.layout, c.id, got, err, c.want)
		}
	}
	if _, err := layoutOf(t, "js53", "", "").Decode(1 << 53); err == nil {
		t.Error("an ID wider than its layout decoded")
	}
}

func TestLayoutsAreReadAsPeopleTypeThem(t *testing.T) {
	for _, typed := range [][3]string{
		{" Discord\r\n", "", ""},
		{"twitter", "2015-01-01", ""},
		{"Time:41, Datacenter: 5, worker :5, SEQUENCE:12", "1420070400000", "1 MS"},
		{"", "2015-01-01T01:00:00+01:00", "0.001s"},
	} {
		if got := layoutOf(t, typed[0], typed[1], typed[2]); got.Name() != "discord" {
			t.Errorf("%q gave %s", typed, got)
		}
	}
}

func TestBadLayoutsNameTheCause(t *testing.T) {
	for _, c := range [][4]string{
		{"twiter", "", "", "no layout is named"},
		{"worker:10,time:41,sequence:12", "", "", "time must come first"},
		{"time:42,worker:10,sequence:12", "", "", "64 bits"},
		{"time:41,sequence:12", "", "", "worker field is missing"},
		{"time:41,worker:5,worker:5,sequence:12", "", "", "twice"},
		{"time:41,node:10,sequence:12", "", "", `"node" is not a field`},
		{"time:41,worker:0,sequence:12", "", "", "width"},
		{"time:20,worker:31,sequence:12", "", "", "at most 30"},
		{"", "1420070400", "", "looks like seconds"},
		{"", "2015-01-01T00:00:00.0005Z", "", "finer"},
		{"", "", "500us", "whole milliseconds"},
		{"", "", "10", "whole milliseconds"},
	} {
		if _, err := api.ParseLayout(c[0], c[1], c[2]); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%q: got %v, want %q", c[:3], err, c[3])
		}
	}
}

func TestLayoutIsUsableFromItsEpochToItsEnd(t *testing.T) {
	layout := layoutOf(t, "time:10,worker:1,sequence:1", "2020-01-01", "10ms")
	for offsetMs, want := range map[int64]string{-1: "future", 0: "<nil>", 10_239: "<nil>", 10_240: "ran out"} {
		if got := fmt.Sprint(layout.UsableAt(layout.Epoch().Add(time.Duration(offsetMs) * time.Millisecond))); !strings.Contains(got, want) {
			t.Errorf("%d ms after the epoch: %s, want %s", offsetMs, got, want)
		}
	}
}

// checkLayout holds a layout to its properties at a random point.
func checkLayout(t *testing.T, layout api.Layout, random *rand.Rand) {
	t.Helper()
	var again api.Layout
	if text, err := json.Marshal(layout); err != nil || json.Unmarshal(text, &again) != nil || again != layout {
		t.Fatalf("%s came back from JSON as %s (%v)", layout, again, err)
	}
	if layout.LastTick() < 1 {
		return
	}
	tick, sequence := random.Int64N(layout.LastTick()), random.IntN(layout.PerTick())
	slot := api.Slot{Datacenter: random.IntN(layout.Datacenters()), Worker: random.IntN(layout.Workers())}
	id := layout.Compose(tick, slot, sequence)
	parts, err := layout.Decode(id)
	if want := (api.Parts{ID: id, UnixMs: layout.StartOf(tick), Slot: slot, Sequence: sequence}); err != nil || parts != want {
		t.Fatalf("%s: decoded %+v, %v; want %+v", layout, parts, err, want)
	}
	lowest, highest, err := layout.Bounds(parts.Time(), parts.Time().Add(layout.Tick()-1))
	if err != nil || lowest != layout.Compose(tick, api.Slot{}, 0) || id > highest || highest+1 != layout.Compose(tick+1, api.Slot{}, 0) {
		t.Fatalf("%s: bounds of tick %d are %d to %d (%v)", layout, tick, lowest, highest, err)
	}
}

func TestRandomLayoutsComposeDecodeAndBound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		widths := []int{1 + random.IntN(12), 1 + random.IntN(12), 1 + random.IntN(12)}
		fields := []string{fmt.Sprint("worker:", widths[0]), fmt.Sprint("sequence:", widths[1]), fmt.Sprint("datacenter:", widths[2])}[:2+random.IntN(2)]
		random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		text := fmt.Sprintf("time:%d,%s", 63-widths[0]-widths[1]-widths[2]-random.IntN(9), strings.Join(fields, ","))
		layout := layoutOf(t, text, "2020-02-29", fmt.Sprint(1+random.IntN(1000), "ms"))
		if layout.Fields() != text {
			t.Fatalf("%s reads back as %s", text, layout.Fields())
		}
		checkLayout(t, layout, random)
	}
}

func FuzzParseLayout(f *testing.F) {
	for _, name := range api.LayoutNames() {
		f.Add(name, "", "")
	}
	f.Add("time:61,worker:1,sequence:1", "9999-12-31", "1s")
	f.Add("time:39,sequence:8,worker:16", "0", "10ms")
	f.Fuzz(func(t *testing.T, fields, epoch, tick string) {
		if layout, err := api.ParseLayout(fields, epoch, tick); err == nil {
			checkLayout(t, layout, rand.New(rand.NewPCG(uint64(len(fields)), 1)))
		}
	})
}

func TestBoundsRefuseAnEmptyPeriod(t *testing.T) {
	layout := api.DefaultLayout()
	for _, period := range [][2]time.Time{
		{layout.Epoch().Add(time.Hour), layout.Epoch()},
		{time.UnixMilli(0), layout.Epoch().Add(-time.Millisecond)},
		{layout.End(), layout.End().Add(time.Hour)},
	} {
		if lowest, highest, err := layout.Bounds(period[0], period[1]); err == nil {
			t.Errorf("%v gave %d to %d", period, lowest, highest)
		}
	}
	if lowest, highest, err := layout.Bounds(time.UnixMilli(0), layout.End().Add(time.Hour)); err != nil || lowest != 0 || highest != 1<<63-1 {
		t.Errorf("all time gave %d to %d, %v", lowest, highest, err)
	}
}
