package tally

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

func TestRefillerIsTheLiveHostWithTheNewestBackup(t *testing.T) {
	report := func(identity string, backup record.Write, earlier ...string) record.Report {
		return record.Report{Identity: identity, Answers: []string{identity}, Backup: backup, Earlier: earlier}
	}
	reports := []record.Report{
		report("none", record.Write{}), report("earlier", record.Write{Era: "before", Revision: 900}),
		report("live", record.Write{Era: "now", Revision: 100}, "before"), report("dead", record.Write{Era: "now", Revision: 101}, "before"),
		report("forked", record.Write{Era: "now", Lane: "b/0", Puts: 1, Revision: 50}, "before"), report("foreign", record.Write{Era: "elsewhere", Revision: 1}),
	}
	roster := record.Roster{Alive: map[string]record.Alive{"none": {}, "earlier": {}, "live": {}, "forked": {}}}
	expect(t, "the refiller", Refiller(reports, roster).Identity, "live")
	if lacked := Lacked(history(), reports); !slices.Equal(lacked, []string{"dead", "forked", "foreign"}) {
		t.Error(lacked)
	}
}

func TestChangeOfNotesWhatTakesANameBack(t *testing.T) {
	before, earlier := record.Counter{Exists: true, Value: 5, ExpiresMs: 50}, record.Change{LoweredAt: 3}
	for after, want := range map[record.Counter]int64{
		{Exists: true, Value: 6, ExpiresMs: 51}: 3,
		{Exists: true, Value: 5}:                3,
		{Exists: true, Value: 4, ExpiresMs: 50}: 9,
		{Exists: true, Value: 6, ExpiresMs: 49}: 9,
		{}:                                      9,
	} {
		if got := Replace(earlier, ChangeOf(&before, &after, 9)).LoweredAt; got != want {
			t.Errorf("%+v: %d, want %d", after, got, want)
		}
	}
}

func TestMerge(t *testing.T) {
	written := func(era string, revision int64, change record.Change) record.Written {
		return record.Written{Change: change, Write: record.Write{Era: era, Revision: revision}}
	}
	lowered := written("now", 101, record.Change{Value: 1, LoweredAt: 101, Decreased: true})
	attempt := record.Written{Change: record.Change{Value: 40, Decreased: true}}
	for name, c := range map[string]struct {
		writes []record.Written
		want   int64
	}{
		"lower without taking back":     {[]record.Written{written("now", 101, record.Change{Value: 1})}, 50},
		"taken back, then counted":      {[]record.Written{written("now", 102, record.Change{Value: 2}), lowered}, 2},
		"taken back before the backup":  {[]record.Written{written("now", 102, record.Change{Value: 2, LoweredAt: 100, Decreased: true})}, 50},
		"taken back in another history": {[]record.Written{written("elsewhere", 101, lowered.Change)}, 50},
		"higher in another history":     {[]record.Written{lowered, written("now", 60, record.Change{Value: 7})}, 7},
		"lower after an attempt":        {[]record.Written{written("now", 101, record.Change{Value: 41}), attempt}, 41},
		"an attempt alone":              {[]record.Written{attempt}, 50},
		"lower with a closer expiry":    {[]record.Written{written("now", 101, record.Change{Value: 1, ExpiresMs: 1, LoweredAt: 101})}, 50},
		"deleted":                       {[]record.Written{written("now", 101, record.Change{Deleted: true, LoweredAt: 101, Decreased: true})}, 0},
	} {
		expect(t, name, Merge(record.Change{Value: 50}, history(), c.writes).Value, c.want)
	}
}

func TestCommonHistoryEndsAtTheLastReceiptThatBothHave(t *testing.T) {
	for there, want := range map[record.Entry]int64{
		{Created: 30, Revision: 90, Puts: 5}: 90,
		{Created: 30, Revision: 70, Puts: 4}: 70,
		{Created: 30, Revision: 91, Puts: 5}: 0,
		{Created: 31, Revision: 70, Puts: 4}: 0,
		{Created: 30, Revision: 96, Puts: 4}: 0,
	} {
		found := Found{Frozen: record.Frozen{FoundAt: 95}, Receipts: map[string]record.Entry{"a/0": there, "new/0": {Revision: 95, Puts: 1}}}
		expect(t, "a receipt", Common(history(), found), want)
		found.Copied = true
		expect(t, "a copied one", Common(history(), found), 0)
	}
}

func TestPutBackLowersOnlyWhatIsKnownToBeOlder(t *testing.T) {
	frozen := record.Frozen{ID: "id", FoundAt: 80}
	newest := Pass{Frozen: frozen, Newest: true, Common: 50}
	for name, c := range map[string]struct {
		stored record.StoredCounter
		pass   Pass
		want   int64
	}{
		"common history":                 {record.StoredCounter{Version: 50}, newest, 1},
		"written since":                  {record.StoredCounter{Version: 51}, newest, 9},
		"written after the loss":         {record.StoredCounter{Version: 81}, newest, 9},
		"an earlier pass":                {record.StoredCounter{Version: 85, Repair: putBackMark(frozen) + "0"}, newest, 1},
		"a newer backup's pass":          {record.StoredCounter{Version: 85, Repair: putBackMark(frozen) + "0"}, Pass{Frozen: frozen}, 9},
		"an older backup":                {record.StoredCounter{Version: 50}, Pass{Frozen: frozen, Common: 50}, 9},
		"a pass over the common history": {record.StoredCounter{Version: 85, Repair: putBackMark(frozen) + "50"}, newest, 1},
		"a pass over a later write":      {record.StoredCounter{Version: 85, Repair: putBackMark(frozen) + "51"}, newest, 9},
		"skipped":                        {record.StoredCounter{Version: 85, Repair: skipMark(frozen)}, newest, 9},
		"a host that has come later":     {record.StoredCounter{Version: 1}, Pass{}, 9},
	} {
		counter := record.Counter{Exists: true, Value: 9, Stored: c.stored}
		PutBack(&counter, record.Change{Value: 1, LoweredAt: 90}, c.pass)
		expect(t, name, counter.Value, c.want)
	}
}

func TestWhatAnotherHostHasRaisedIsNoLongerAPassesOwn(t *testing.T) {
	frozen := record.Frozen{ID: "id"}
	for repair, want := range map[string]string{putBackMark(frozen) + "0": "", skipMark(frozen): skipMark(frozen)} {
		c := record.Counter{Exists: true, Value: 1, Stored: record.StoredCounter{Version: 1, Repair: repair}}
		PutBack(&c, record.Change{Value: 2}, Pass{})
		expect(t, repair, c.Repair, want)
	}
}

func TestClaimThatStandsGivesWayOnlyToALaterOneOrAnOperatorsMark(t *testing.T) {
	at := func(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
	now := record.SlotView{Mark: record.Mark{Era: "next", Process: "back", Token: "ours", Until: at(9000)}, Lease: 1}
	now.Holder.Process, now.Holder.Since, now.HolderVersion.Revision = "back", at(500), 9
	now.MarkVersion = record.Version{Revision: 9, Value: record.Encode(now.Mark)}
	for kept, want := range map[record.Mark]string{
		{Token: "ours", From: at(600), Until: at(3000)}:    "ours",
		{Token: "earlier", From: at(400), Until: at(3000)}: "ours",
		{Token: "passed", From: at(600), Until: at(1000)}:  "passed",
		{Until: at(500)}: "ours",
		{Token: "later", From: at(600), Until: at(3000)}: "later",
		{Until: at(3000)}: "",
	} {
		backedUp := record.SlotView{Mark: kept, MarkVersion: record.Version{Revision: 5, Value: record.Encode(kept)}}
		view := record.ClusterView{History: record.History{Era: record.Era{ID: "next"}}}
		mark, _ := record.Decode[record.Mark](SlotPass{Cluster: view, Clock: at(2000)}.PutBack(now, backedUp).MarkVersion)
		if mark.Token != want || mark.Until.Before(now.Mark.Until) {
			t.Errorf("with %+v in the backup it becomes %+v", kept, mark)
		}
	}
}

func TestPutBackSlot(t *testing.T) {
	slot := func(era, process, token string, untilMs int64) record.SlotView {
		mark := record.Mark{Era: era, Process: process, Token: token, Until: time.UnixMilli(untilMs).UTC()}
		return record.SlotView{Mark: mark, MarkVersion: record.Version{Revision: 5, Value: record.Encode(mark)}}
	}
	kept, live := slot("now", "listed", "token", 1000), slot("next", "back", "token", 900)
	kept.HolderVersion, live.HolderVersion, live.Lease = record.Version{Revision: 1, Value: "a hold"}, record.Version{Revision: 9}, 1
	live.Holder.Process = "back"
	restored := live
	restored.Holder.Process = "of the snapshot"
	backup := record.Contents{History: history(), Listed: []record.Listing{{Identity: "listed"}}}
	for name, c := range map[string]struct {
		now     record.SlotView
		earlier []string
		untilMs int64
		held    bool
	}{
		"gone":                     {record.SlotView{}, []string{"now"}, 61_000, true},
		"after a loss in between":  {record.SlotView{}, []string{"between", "now"}, 62_000, true},
		"a later mark":             {slot("now", "other", "other", 99_000), nil, 99_000, true},
		"a claim that has stood":   {live, nil, 900, true},
		"a key from the snapshot":  {restored, nil, 61_000, true},
		"released since":           {slot("next", "back", "", 900), nil, 900, true},
		"a claim that had run out": {slot("next", "back", "old", 900), nil, 61_000, true},
		"a hold that was ended":    {slot("next", "", "", 900), nil, 61_000, false},
	} {
		view := record.ClusterView{History: record.History{Era: record.Era{ID: "next", Earlier: c.earlier}}}
		wanted := SlotPass{Backup: backup, Cluster: view, Clock: time.UnixMilli(2000)}.PutBack(c.now, kept)
		mark, _ := record.Decode[record.Mark](wanted.MarkVersion)
		expect(t, name, mark.Until.UnixMilli(), c.untilMs)
		expect(t, name, wanted.Held(), c.held)
	}
}

func TestClaimFromAfterTheWaitForSlotsGivesWayToABackedUpMark(t *testing.T) {
	kept := withUntil(record.SlotView{Mark: record.Mark{Token: "earlier"}}, 9000)
	kept.MarkVersion.Revision = 5
	cluster := record.ClusterView{History: record.History{Era: record.Era{ID: "next", Frozen: &record.Frozen{LostHistory: true, Since: time.UnixMilli(1000)}}}}
	for sinceMs, want := range map[int64]string{500: "newcomer", 1500: "earlier"} {
		now := withUntil(record.SlotView{Mark: record.Mark{Era: "next", Token: "newcomer"}}, 3000)
		now.Holder.Since, now.HolderVersion, now.Lease = time.UnixMilli(sinceMs), record.Version{Revision: 9}, 1
		now.MarkVersion.Revision = 9
		mark, _ := record.Decode[record.Mark](SlotPass{Cluster: cluster, Clock: time.UnixMilli(2000)}.PutBack(now, kept).MarkVersion)
		expect(t, "the mark's claim", mark.Token, want)
	}
}

func TestWhatEtcdHeldIsAccountedFor(t *testing.T) {
	receipt := func(puts, revision, sent int64) record.Entry {
		return record.Entry{Value: record.Receipt{Name: fmt.Sprint(revision), Updated: sent}.String(), Puts: puts, Revision: revision}
	}
	backup := record.Contents{
		History: record.History{
			Era: record.Era{ID: "now", Earlier: []string{"before"}}, Revision: 100, Pruned: record.Pruned{Era: "now", Revision: 10, Identity: "b"},
			Receipts: map[string]record.Entry{"keeper/0": receipt(5, 100, 0), "counts/0": receipt(5, 90, 4), "idle/0": receipt(1, 50, 0), "left/0": receipt(5, 60, 4)},
		},
		Listed: []record.Listing{{Identity: "keeper"}, {Identity: "counts", Counting: true}, {Identity: "idle"}}, Past: record.Past{Updated: map[string]int64{"old": 4}, Pruned: "b"},
	}
	for name, c := range map[string]struct {
		era, lane       string
		there           record.Entry
		follows, copied bool
		want            bool
	}{
		"an older write":                    {era: "now", lane: "left/0", there: receipt(2, 55, 1), want: true},
		"one that was pruned":               {era: "now", lane: "ancient/0", there: receipt(2, 9, 1), want: true},
		"a counting host's last second":     {era: "now", lane: "counts/0", there: receipt(6, 101, 5), follows: true, want: true},
		"a mark after a lost write":         {era: "now", lane: "counts/0", there: record.Entry{Value: "name 5 101 5", Puts: 7, Revision: 105}, follows: true, want: true},
		"one past another's lost write":     {era: "now", lane: "counts/0", there: receipt(6, 105, 5), follows: true},
		"a newcomer among pruned revisions": {era: "now", lane: "new/0", there: receipt(2, 9, 1)},
		"a newcomer with a slow clock":      {era: "now", lane: "ahead/0", there: receipt(2, 101, 1), follows: true},
		"one pruned in an earlier era":      {era: "before", lane: "ancient/0", there: receipt(2, 9, 1), want: true},
		"the same on a fork":                {era: "now", lane: "counts/0", there: receipt(6, 101, 5)},
		"a listed host's mark":              {era: "now", lane: "idle/0", there: receipt(2, 101, 0), follows: true, want: true},
		"its first update":                  {era: "now", lane: "idle/0", there: receipt(2, 101, 1), follows: true},
		"a newcomer that reports":           {era: "now", lane: "spoken/0", there: receipt(1, 70, 0), want: true},
		"one that has counted":              {era: "now", lane: "spoken/0", there: receipt(2, 70, 1)},
		"one that is gone":                  {era: "now", lane: "gone/0", there: receipt(1, 101, 0), follows: true},
		"an earlier era that was put back":  {era: "before", lane: "old/0", there: receipt(9, 900, 4), want: true},
		"more of it than was put back":      {era: "before", lane: "old/0", there: receipt(9, 900, 5)},
		"a later era, with low revisions":   {era: "later", lane: "gone/0", there: receipt(1, 9, 0)},
		"a copy from before a host left":    {era: "now", lane: "left/0", there: receipt(1, 3, 2), copied: true, want: true},
		"a copy that has more of that host": {era: "now", lane: "left/0", there: receipt(1, 3, 5), copied: true},
	} {
		found := Found{Frozen: record.Frozen{FoundIn: c.era, Copied: c.copied}, Receipts: map[string]record.Entry{c.lane: c.there}}
		if c.follows {
			found.Receipts["keeper/0"] = backup.Receipts["keeper/0"]
		}
		reports := []record.Report{{Answers: []string{"spoken", "counts"}, FirstLost: record.Write{Era: "now", Lane: "other/0", Puts: 1, Revision: 105}}}
		strangers, unaccounted := found.accountBy(backup, shownBy(backup.Receipts), reports)
		expect(t, name, len(strangers) == 0 && !unaccounted, c.want)
	}
}

func TestKeepsBlocks(t *testing.T) {
	refill := record.Refill{Era: "now", Backup: record.Write{Era: "before"}, Heard: map[string]string{"a": ""}, Gaps: api.Gaps{Qualifies: true}}
	keeps := func(identity, settled string) bool {
		return Settling{Refills: record.Refills{Last: refill}, Era: "now", Settled: AnyOf(settled), Answers: []string{identity}}.KeepsBlocks()
	}
	expect(t, "a backup of its era", keeps("a", "before"), true)
	expect(t, "a backup of a later era", keeps("a", "long before"), false)
	expect(t, "unheard", keeps("b", "before"), false)
}
