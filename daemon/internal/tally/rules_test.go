package tally

import (
	"math"
	"slices"
	"testing"
	"time"

	"snowflaked/registry/record"
)

func expect[Value comparable](t *testing.T, name string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", name, got, want)
	}
}

func TestIsAddition(t *testing.T) {
	shared := record.Counter{Exists: true, Value: 10, Stored: record.StoredCounter{Shared: true}}
	nearTheEnd := shared
	nearTheEnd.Value = math.MaxInt64 - 5
	for name, c := range map[string]struct {
		before, after record.Counter
		want          bool
	}{
		"up":              {shared, record.Counter{Value: 11}, true},
		"down":            {shared, record.Counter{Value: -5}, true},
		"exact":           {shared, record.Counter{Value: 11, Exact: true}, false},
		"not shared":      {record.Counter{Value: 10}, record.Counter{Value: 11}, false},
		"near the end":    {nearTheEnd, record.Counter{Value: math.MaxInt64}, false},
		"too many pieces": {shared, record.Counter{Value: 10 + 1<<21 - 1}, false},
	} {
		expect(t, name, IsAddition(&c.before, &c.after), c.want)
	}
}

func TestFloorIsConfirmedOnlyWithinItsEra(t *testing.T) {
	holder := record.BlockHolder{Era: "now", Floors: 7}
	expect(t, "applied", HasConfirmedFloor(holder, "now", 7), true)
	expect(t, "later", HasConfirmedFloor(holder, "now", 8), false)
	expect(t, "another era", HasConfirmedFloor(holder, "next", 1), false)
}

func history() record.History {
	return record.History{
		Era: record.Era{ID: "now", Earlier: []string{"before"}}, Revision: 100, Pruned: record.Pruned{Era: "now", Revision: 20, Identity: "b"},
		Receipts: map[string]record.Entry{"a/0": {Created: 30, Revision: 90, Puts: 5}},
	}
}

func TestHas(t *testing.T) {
	for write, want := range map[record.Write]bool{
		{}:                                               true,
		{Era: "before", Revision: 900}:                   true,
		{Era: "elsewhere", Revision: 1}:                  false,
		{Era: "now", Revision: 100}:                      true,
		{Era: "now", Revision: 101}:                      false,
		{Era: "now", Lane: "a/0", Puts: 5}:               true,
		{Era: "now", Lane: "a/0", Puts: 6}:               false,
		{Era: "now", Lane: "b/0", Puts: 1, Revision: 20}: true,
		{Era: "now", Lane: "b/0", Puts: 1, Revision: 21}: false,
	} {
		expect(t, record.Encode(record.BackupKey{Confirmed: write}), Has(history(), write), want)
	}
}

func TestFindLoss(t *testing.T) {
	for name, c := range map[string]struct {
		remembered record.Seen
		stamp      record.LogStamp
		logIndex   uint64
		want       Evidence
	}{
		"all there":         {record.Seen{Era: "now", Revision: 100, LogIndex: 50}, record.LogStamp{Index: 50, Etcd: "e", Created: 2}, 50, NoEvidence},
		"another era":       {remembered: record.Seen{Era: "next"}, want: EraReplaced},
		"a put is missing":  {remembered: record.Seen{Era: "now", Writes: []record.Write{{Era: "now", Lane: "a/0", Puts: 6}}}, want: WriteLost},
		"a lower revision":  {remembered: record.Seen{Era: "now", Revision: 101}, want: WriteLost},
		"a shorter log":     {stamp: record.LogStamp{Index: 50}, logIndex: 49, want: LogRestarted},
		"a hidden log":      {stamp: record.LogStamp{Index: 50}},
		"another etcd":      {stamp: record.LogStamp{Etcd: "f"}, want: KeysCopied},
		"keys put in again": {stamp: record.LogStamp{Created: 3}, want: KeysCopied},
	} {
		view := record.ClusterView{History: history(), EtcdID: 0xe, Created: 2, Remembered: c.remembered, Stamp: c.stamp}
		expect(t, name, FindLoss(view, c.logIndex), c.want)
	}
}

func TestNextEraCoversEveryEarlierOneAndKeepsItsFreeze(t *testing.T) {
	view := record.ClusterView{History: history(), Remembered: record.Seen{Era: "lost"}}
	known := record.Era{ID: "lost", Earlier: []string{"older", "before"}, Frozen: &record.Frozen{Reason: record.ByHand, Moving: true}}
	view.Era = NextEra("next", view, known, record.Frozen{Reason: record.Loss})
	expect(t, "the freeze", *view.Era.Frozen, record.Frozen{Reason: record.ByHand, Moving: true, LostHistory: true, FoundAt: 100, FoundIn: "now"})
	for era, want := range map[string]bool{"lost": true, "older": true, "now": true, "before": true, "elsewhere": false, "": false} {
		view.Remembered.Era = era
		expect(t, "a host from "+era, IsRecorded(view), want)
	}
}

func TestWhatEndsAFreeze(t *testing.T) {
	for frozen, want := range map[record.Frozen]struct{ byItself, needsSkip bool }{
		{Reason: record.Loss, LostHistory: true, Complete: true}:    {true, false},
		{Reason: record.Loss, LostHistory: true}:                    {false, true},
		{Reason: record.ByHand}:                                     {false, false},
		{Reason: record.ByHand, LostHistory: true, Complete: true}:  {false, false},
		{Reason: record.OldData, LostHistory: true, Complete: true}: {false, true},
		{Reason: record.Filling}:                                    {false, true},
		{LostHistory: true, Complete: true}:                         {false, true},
	} {
		expect(t, string(frozen.Reason)+" ends by itself", EndsByItself(&frozen), want.byItself)
		expect(t, string(frozen.Reason)+" needs a skip", NeedsSkip(frozen), want.needsSkip)
	}
}

func TestGone(t *testing.T) {
	roster := record.Roster{Listed: []record.Listing{{Identity: "alive"}, {Identity: "marked"}, {Identity: "gone"}}, Alive: map[string]record.Alive{"alive": {}}}
	mark := func(process string, untilMs int64) record.SlotView {
		return record.SlotView{Mark: record.Mark{Process: process, Token: "token", Until: time.UnixMilli(untilMs)}}
	}
	if gone := Gone(roster, []record.SlotView{mark("marked", 11), mark("marked", 9), mark("gone", 10)}, 10); !slices.Equal(gone, []string{"gone"}) {
		t.Error(gone)
	}
}

func TestTakesPlace(t *testing.T) {
	member := func(identity string) record.Backup {
		return record.Backup{Identity: identity, BackupKey: record.BackupKey{Member: true}}
	}
	roster := record.Roster{Alive: map[string]record.Alive{"old": {Identity: "old", Willing: true, Member: true, Created: 1}}}
	for name, c := range map[string]struct {
		backups   []record.Backup
		self      record.Alive
		displaced string
		takes     bool
	}{
		"two places":          {[]record.Backup{member("a")}, record.Alive{Willing: true, Created: 2}, "", true},
		"unwilling":           {nil, record.Alive{Created: 2}, "", false},
		"an older host first": {[]record.Backup{member("a"), member("b")}, record.Alive{Willing: true, Created: 2}, "", false},
		"only members keep":   {[]record.Backup{member("a"), member("b"), member("c")}, record.Alive{Willing: true, Created: 2}, "a", true},
		"another member":      {[]record.Backup{member("a"), member("b"), member("c")}, record.Alive{Willing: true, Member: true}, "", false},
	} {
		displaced, takes := TakesPlace(record.ClusterView{Backups: c.backups, Self: record.Presence{Alive: c.self}}, roster)
		expect(t, name, takes, c.takes)
		expect(t, name, displaced, c.displaced)
	}
}

func TestAllMembersStandForABackupThatWasFollowing(t *testing.T) {
	member := func(address string, forgot bool) record.Report {
		voter := record.Voter{Address: address, EtcdID: 1, Voters: "a,b,c", Count: 3}
		return record.Report{Answers: []string{address}, Needs: record.Write{Era: "now"}, Voter: voter, Forgot: forgot}
	}
	afterARemoval, resetTwice := member("b", false), member("b", false)
	a, c, survivor := member("a", false), member("c", false), member("a", false)
	survivor.Followed = true
	readdressed := record.Report{Answers: []string{"d"}, Followed: true}
	backup := record.Contents{History: history(), Stamp: record.LogStamp{Etcd: "1"}, Members: readdressed.Answers}
	afterARemoval.Voter.Voters, resetTwice.Voter = "b,c,d", record.Voter{Address: "b", EtcdID: 2, Voters: "b", Count: 1}
	for name, c := range map[string]struct {
		reports []record.Report
		want    bool
	}{
		"all":                  {[]record.Report{a, member("b", false), c}, true},
		"two":                  {[]record.Report{a, c}, false},
		"one twice":            {[]record.Report{a, a, c}, false},
		"one has forgotten":    {[]record.Report{a, member("b", true), c}, false},
		"one was removed":      {[]record.Report{a, afterARemoval, c}, false},
		"one at a new address": {[]record.Report{readdressed}, false},
		"a survivor":           {[]record.Report{survivor}, false},
		"all of a later etcd":  {[]record.Report{resetTwice}, false},
	} {
		backup.Keepers = c.reports[0].Answers
		expect(t, name, Judge(backup, Found{}, c.reports, record.Roster{}).Complete(), c.want)
	}
	backup.Keepers, backup.Listed = survivor.Answers, []record.Listing{{Identity: "b", Counting: true}}
	verdict := Judge(backup, Found{}, []record.Report{survivor}, record.Roster{})
	expect(t, "a survivor that knows who is missing", verdict.Qualifies && verdict.Survivor, true)
}

func TestJudgeNamesWhoIsWanting(t *testing.T) {
	backup := record.Contents{
		History: history(), At: time.UnixMilli(10), Keepers: []string{"k", "l"}, Slotless: map[string]string{"s": "old and slotless"},
		Listed: []record.Listing{{Identity: "k", Host: "here"}, {Identity: "l", Host: "keeper"}, {Identity: "i", Host: "idle"}, {Identity: "r", Host: "rebooted", Counting: true}},
		Slots:  []record.SlotView{{Mark: record.Mark{Host: "old", Token: "token", Until: time.UnixMilli(11)}}},
	}
	reports := []record.Report{{Host: "here", Answers: []string{"k"}, Followed: true}, {Host: "rebooted", Answers: []string{"r2"}}, {Host: "old"}}
	verdict := Judge(backup, Found{}, reports, record.Roster{})
	if !verdict.Qualifies || !slices.Equal(verdict.Missing, []string{"keeper", "old and slotless"}) || !slices.Equal(verdict.Forgotten, []string{"old", "rebooted"}) {
		t.Errorf("%+v", verdict)
	}
}

func TestSkipIsAddedOnceInAFreeze(t *testing.T) {
	frozen, c := record.Frozen{ID: "first"}, record.Counter{Exists: true, Value: 5, ExpiresMs: 9}
	skip := func(amount int64, trustsExpiries bool) [2]int64 {
		Skip(&c, amount, frozen, trustsExpiries)
		c.Stored.Repair = c.Repair
		return [2]int64{c.Value, c.ExpiresMs}
	}
	expect(t, "exempted", skip(0, false), [2]int64{5, 9})
	expect(t, "again", skip(10, false), [2]int64{5, 9})
	frozen.ID = "second"
	expect(t, "with a backup", skip(10, true), [2]int64{15, 9})
	frozen.ID = "third"
	expect(t, "without, up to the end", skip(math.MaxInt64, false), [2]int64{math.MaxInt64, 0})
}

func TestOnlyAMoveUnderWayThawsItsNewCluster(t *testing.T) {
	made := time.Unix(1e9, 0)
	expect(t, "a move", ReasonForImport(true, made, made.Add(moveLasts)), record.Filling)
	expect(t, "an old move", ReasonForImport(true, made, made.Add(time.Hour)), record.OldData)
	expect(t, "a clock behind", ReasonForImport(true, made, made.Add(-time.Hour)), record.OldData)
	expect(t, "a backup", ReasonForImport(false, made, made), record.OldData)
}
