package fleetview_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/fleetview"
)

func live(worker int, host string, health api.Health) api.SlotInfo {
	return api.SlotInfo{
		Slot: api.Slot{Worker: worker}, Host: host, Live: true, Version: "v2", Until: new(time.Now()), ReserveLeftMs: 90_400, Health: health,
	}
}

// show returns the lines, with one space between their words.
func show(t *testing.T, fleet api.Fleet) (lines []string) {
	t.Helper()
	var text strings.Builder
	fleet.Layout = api.DefaultLayout()
	if err := fleetview.Write(&text, fleet); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func TestWorstComesFirstUnderTheVerdict(t *testing.T) {
	well := api.Health{State: api.Serving, ClockOffsetMs: new(int64(0))}
	got := show(t, api.Fleet{
		Slots: []api.SlotInfo{
			{Slot: api.Slot{Worker: 0}, Held: true, Note: "old\tfleet"},
			live(1, "well", well),
			live(2, "well", well),
			live(3, "old", api.Health{}),
			live(4, "fast", api.Health{State: api.Serving, ClockOffsetMs: new(int64(20_040)), Warnings: []string{"its clock"}}),
			live(5, "short", api.Health{State: api.Degraded, Reason: "one slot of two"}),
			{Slot: api.Slot{Worker: 6}, Host: "gone", Silent: true},
		},
		Slotless: []api.SlotlessHost{{Host: "late", Health: api.Health{State: api.Refusing, Reason: "CLOCKBEHIND", ClockOffsetMs: new(int64(-3_600_000))}}},
	})
	want := []string{
		"needs attention: 1 refusing, 1 silent, 1 degraded, 1 with the clock off, 1 live but not reporting, 1 serving (6 hosts in all)",
		"",
		"DATACENTER WORKER STATE HOST VERSION CLOCK RESERVE SINCE NOTE",
		"- - refusing late - -1h0m0s - - CLOCKBEHIND",
		"0 6 silent gone - - - - down, or cut off from etcd and still issuing",
		"0 5 degraded short v2 - 1m30s - one slot of two",
		"0 4 serving fast v2 +20s 1m30s - its clock",
		"0 3 live old v2 - 1m30s - just started, or too old to report",
		"0 1 serving well v2 0s 1m30s - -",
		"0 2 serving well v2 0s 1m30s - -",
		"0 0 held - - - - - old fleet",
		"",
		"datacenter 0 workers 0-31 H#####r. ........ ........ ........",
		"",
		"5 live (#), 1 reserved (r), 1 held (H), 1017 free (.)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestVerdictCallsAFleetHealthyOnlyIfItIs(t *testing.T) {
	for want, slot := range map[string]api.SlotInfo{
		"healthy: 1 host serving": live(0, "a", api.Health{State: api.Serving}),
		"needs attention: counters are frozen, 1 serving (1 host in all)": live(0, "a", api.Health{State: api.Serving, Frozen: true}),
		"no trouble reported: 1 live but not reporting (1 host in all)":   live(0, "a", api.Health{}),
		"no daemon is running": {Held: true},
	} {
		if got := show(t, api.Fleet{Slots: []api.SlotInfo{slot}})[0]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
