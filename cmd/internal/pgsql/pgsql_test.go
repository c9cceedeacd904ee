package pgsql_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/pgsql"
	"snowflaked/cmd/internal/pgsql/pgtest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func layoutOf(t testing.TB, fields, epoch, tick string) api.Layout {
	t.Helper()
	layout, err := api.ParseLayout(fields, epoch, tick)
	must(t, err)
	return layout
}

// everyKindOfLayout has the presets, and the extremes of each field's width and place.
func everyKindOfLayout(t *testing.T) (layouts []api.Layout) {
	for _, name := range api.LayoutNames() {
		layouts = append(layouts, layoutOf(t, name, "", ""))
	}
	return append(layouts,
		layoutOf(t, "time:61,worker:1,sequence:1", "0", ""),
		layoutOf(t, "time:48,worker:1,sequence:14", "0", ""),
		layoutOf(t, "time:32,worker:1,sequence:30", "2020-01-01T00:00:00.123Z", "1s"),
		layoutOf(t, "time:31,worker:30,sequence:2", "2020-01-01", "500ms"),
		layoutOf(t, "time:38,datacenter:3,sequence:11,worker:5", "", "7ms"),
		layoutOf(t, "time:40,worker:3,sequence:11", "", ""),
	)
}

func lastSlot(layout api.Layout) api.Slot {
	return api.Slot{Datacenter: layout.Datacenters() - 1, Worker: layout.Workers() - 1}
}

func generator(t testing.TB, layout api.Layout, slot api.Slot, usedUntilMs int64) string {
	t.Helper()
	var text strings.Builder
	must(t, pgsql.WriteGenerator(&text, layout, slot, usedUntilMs))
	return text.String()
}

const createTable = "CREATE TABLE rows (id bigint PRIMARY KEY DEFAULT snowflake_id());"

func insert(count int) string {
	return fmt.Sprintf("INSERT INTO rows SELECT FROM generate_series(1, %d)", count)
}

// inSessions runs some SQL in several sessions at once, and returns their outputs.
func inSessions(t *testing.T, db pgtest.Database, count int, sql string) []string {
	outputs := make([]string, count)
	var sessions sync.WaitGroup
	for n := range outputs {
		sessions.Go(func() {
			var err error
			if outputs[n], err = db.Try(sql); err != nil {
				t.Error(err)
			}
		})
	}
	sessions.Wait()
	return outputs
}

func decodeAll(t *testing.T, layout api.Layout, lines string) (all []api.Parts) {
	t.Helper()
	for line := range strings.FieldsSeq(lines) {
		id, err := api.ParseID(line)
		must(t, err)
		parts, err := layout.Decode(id)
		must(t, err)
		all = append(all, parts)
	}
	return all
}

// noon is where a stopped clock starts.
var noon = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC).UnixMilli()

// createClock makes a clock that stands in the middle of a millisecond until setClock moves it.
var createClock = fmt.Sprintf(`CREATE TABLE clock AS SELECT %d::bigint AS ms;
	CREATE FUNCTION stopped_clock() RETURNS timestamptz LANGUAGE sql RETURN (SELECT to_timestamp((ms + 0.5) / 1000) FROM clock);`, noon)

func setClock(unixMs int64) string { return fmt.Sprintf("UPDATE clock SET ms = %d;", unixMs) }

func onStoppedClock(sql string) string {
	return strings.ReplaceAll(sql, "clock_timestamp()", "public.stopped_clock()")
}

// TestInPostgreSQL gives each case a database of its own in one server.
func TestInPostgreSQL(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	run := func(name string, test func(*testing.T, pgtest.Database)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.NewDatabase(t))
		})
	}
	for _, layout := range everyKindOfLayout(t) {
		run(layout.Name()+" "+layout.Fields(), func(t *testing.T, db pgtest.Database) {
			db.Run(generator(t, layout, lastSlot(layout), 0) + createTable)
			manySessionsGetNewIDsOfTheSlotAndTime(t, db, layout)
			timesAndFirstIDsAgreeWithTheLayout(db, layout)
			oldRowsGetIDsOfTheirTimes(t, db, layout)
		})
	}
	run("stall", aStallWhileATickIsOpenedRepeatsNothing)
	run("cancel", cancelledQueriesAndOpenTransactionsKeepNoLock)
	run("full", aFullTickIsWaitedOut)
	run("behind", aClockThatIsBehindIsRefused)
	run("mark", theMarkIsOnlyEverRaised)
	run("end", theLayoutsTimeRunsOut)
	run("shards", quietTicksFillShardsEvenly)
	run("roles", anyRoleDrawsAndOnlyTheOwnerSets)
	run("guards", whatCouldRepeatAnIDIsNotInstalled)
	run("dump", func(t *testing.T, db pgtest.Database) { aRestoredDumpGoesOnAboveItsRows(t, db, server.NewDatabase(t)) })
}

func manySessionsGetNewIDsOfTheSlotAndTime(t *testing.T, db pgtest.Database, layout api.Layout) {
	const sessions = 8
	// Where it is quick to do, this fills several ticks.
	each := min(4000, max(2, layout.PerTick()*int(400*time.Millisecond/layout.Tick())/sessions))
	if layout.Tick() == time.Second {
		each = 4000
	}
	fromMs := layout.StartOf(layout.TickAt(time.Now().UnixMilli() - 1))
	outputs := inSessions(t, db, sessions, insert(each)+" RETURNING id")
	untilMs := time.Now().UnixMilli()
	for _, output := range outputs {
		all := decodeAll(t, layout, output)
		if len(all) != each || !slices.IsSortedFunc(all, func(a, b api.Parts) int { return int(a.ID - b.ID) }) {
			t.Fatalf("a session got %d IDs of %d, or got them out of order", len(all), each)
		}
		for _, parts := range all {
			if parts.Slot != lastSlot(layout) || parts.UnixMs < fromMs || parts.UnixMs > untilMs {
				t.Fatalf("%+v is not of slot %s from %d to %d", parts, lastSlot(layout), fromMs, untilMs)
			}
		}
	}
}

func timesAndFirstIDsAgreeWithTheLayout(db pgtest.Database, layout api.Layout) {
	var queries, want []string
	for n := range int64(100) {
		tick := layout.TickAt(noon) + n*n*n
		start, first := time.UnixMilli(layout.StartOf(tick)).UTC(), layout.Compose(tick, api.Slot{}, 0)
		queries = append(queries, fmt.Sprintf("SELECT snowflake_time(%d) = '%s', snowflake_first('%[2]s'), snowflake_first('%s');",
			layout.Compose(tick, lastSlot(layout), layout.PerTick()-1), api.FormatTime(start), start.Add(layout.Tick()-time.Microsecond).Format(time.RFC3339Nano)))
		want = append(want, fmt.Sprintf("t|%d|%[1]d", first))
	}
	db.Gives(strings.Join(queries, ""), strings.Join(want, "\n"))
	db.Gives(`SELECT bool_and(id >= snowflake_first('-infinity') AND id < snowflake_first('infinity') AND id < snowflake_first('20000-01-01')),
		snowflake_first('1900-01-01'), snowflake_first(NULL), snowflake_time(NULL), snowflake_time(-1) FROM rows`, "t|0|||")
}

func oldRowsGetIDsOfTheirTimes(t *testing.T, db pgtest.Database, layout api.Layout) {
	var backfill strings.Builder
	slot := api.Slot{}
	must(t, pgsql.WriteBackfill(&backfill, layout, slot))
	const query = "SELECT pg_temp.snowflake_backfill(made) OVER (ORDER BY made, n) FROM (%s) old (n, made) ORDER BY n"
	// A bulk load at noon overflows its tick into those of later rows. The last row is clear of it.
	crowd := min(2*layout.PerTick()+1, 10_000)
	made := slices.Concat(slices.Repeat([]int64{noon}, crowd), []int64{noon + 1, noon + 3_600_000})
	all := decodeAll(t, layout, db.Run(backfill.String()+fmt.Sprintf(query, fmt.Sprintf(
		"SELECT n, to_timestamp(%d) + CASE n - %d WHEN 0 THEN interval '1 ms' WHEN 1 THEN '1 h' ELSE '0' END FROM generate_series(0, %[2]d + 1) n", noon/1000, crowd))))
	if len(all) != len(made) {
		t.Fatalf("%d rows got %d IDs", len(made), len(all))
	}
	for n, parts := range all {
		late, allowed := layout.TickAt(parts.UnixMs)-layout.TickAt(made[n]), int64(3)
		if n == 0 || n == len(all)-1 {
			allowed = 0
		}
		if parts.Slot != slot || late < 0 || late > allowed || n > 0 && parts.ID <= all[n-1].ID {
			t.Fatalf("row %d, made at %d, got %+v", n, made[n], parts)
		}
	}
	for _, moment := range []string{"NULL", "'1969-12-31 12:00Z'", "'infinity'"} {
		db.Refuses(backfill.String()+fmt.Sprintf(query, "SELECT 1, "+moment+"::timestamptz"), "is not a time from")
	}
}

func aStallWhileATickIsOpenedRepeatsNothing(t *testing.T, db pgtest.Database) {
	layout := layoutOf(t, "time:41,worker:10,sequence:8", "", "50ms")
	const opening = "place := setval("
	sql := generator(t, layout, api.Slot{}, 0)
	if !strings.Contains(sql, opening) {
		t.Fatal("there is nowhere to stall")
	}
	db.Run(strings.Replace(sql, opening, "PERFORM pg_sleep(random() / 50); "+opening, 1) + createTable)
	inSessions(t, db, 8, insert(400))
	db.Gives("SELECT count(*) FROM rows", "3200")
}

const ownLocks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();"

func cancelledQueriesAndOpenTransactionsKeepNoLock(t *testing.T, db pgtest.Database) {
	// Two IDs fill a tick, so the queries are cancelled at every step of the slow path.
	db.Run(generator(t, layoutOf(t, "time:41,worker:10,sequence:1", "", ""), api.Slot{}, 0) + createTable)
	round := "\\set ON_ERROR_STOP 0\nSET statement_timeout = 3;" + insert(1_000_000) + "; RESET statement_timeout; RESET statement_timeout;" + insert(1) + ";\n"
	for _, output := range inSessions(t, db, 4, strings.Repeat(round, 50)+"RESET statement_timeout;"+ownLocks) {
		if output != "0" {
			t.Errorf("a session has %q locks", output)
		}
	}
	db.Gives(`BEGIN; SELECT snowflake_id() AS early \gset
		`+ownLocks+`
		\! psql -XAtc "SET lock_timeout = '20s'" -c "`+insert(10)+`"
		SELECT snowflake_id() > (SELECT max(id) FROM rows), :early < (SELECT max(id) FROM rows)`, "0\nSET\nINSERT 0 10\nt|t")
}

func aFullTickIsWaitedOut(t *testing.T, db pgtest.Database) {
	layout := layoutOf(t, "js53", "", "")
	db.Run(createClock + onStoppedClock(generator(t, layout, api.Slot{}, noon)) + createTable)
	db.Refuses("SET statement_timeout = 200;"+insert(1), "statement timeout")
	db.Run(setClock(noon + 1))
	db.Refuses("SET statement_timeout = 200;"+insert(layout.PerTick()+1), "statement timeout")
	// Hundreds of calls have found the tick full, and must have left its count where it was.
	db.Gives(fmt.Sprintf("SELECT (last_value & 4095) <= %d FROM snowflake_slot_0_0", layout.PerTick()+2), "t")
	db.Gives(setClock(noon+2)+"SELECT snowflake_time(snowflake_id()) = '2026-06-01 12:00:00.002Z'", "t")
}

func aClockThatIsBehindIsRefused(t *testing.T, db pgtest.Database) {
	layout := api.DefaultLayout()
	sql := onStoppedClock(generator(t, layout, api.Slot{}, 0))
	db.Run(createClock + sql + createTable + insert(100) + ";" + setClock(noon-1))
	db.Refuses(insert(1), "the clock is 1 ms behind")
	db.Run(sql + setClock(noon-60_000))
	db.Refuses(insert(1), "the clock is 60000 ms behind")
	db.Run(setClock(noon) + insert(100))

	// Another slot is the way out after a clock that was far ahead. The first slot's time stays used.
	db.Run(setClock(noon-60_000) + onStoppedClock(generator(t, layout, api.Slot{Worker: 1}, 0)) + insert(100))
	db.Refuses(sql+insert(1), "the clock is 60000 ms behind")
}

func theMarkIsOnlyEverRaised(t *testing.T, db pgtest.Database) {
	layout := api.DefaultLayout()
	withMark := func(unixMs int64) string { return onStoppedClock(generator(t, layout, api.Slot{}, unixMs)) }
	db.Run(createClock + withMark(noon+1000) + createTable)
	db.Refuses(insert(1), "1000 ms behind")
	db.Refuses(withMark(noon+2000)+insert(1), "2000 ms behind")
	db.Refuses(withMark(0)+insert(1), "2000 ms behind")
	db.Run(setClock(noon+2001) + insert(1))
}

func theLayoutsTimeRunsOut(t *testing.T, db pgtest.Database) {
	layout := api.DefaultLayout()
	endMs := layout.End().UnixMilli()
	db.Run(createClock + onStoppedClock(generator(t, layout, lastSlot(layout), 0)) + createTable + setClock(endMs-1) + insert(10))
	db.Refuses(setClock(endMs)+insert(1), "time has run out")
	db.Gives("SELECT count(*) FROM rows WHERE id > 0", "10")
}

func quietTicksFillShardsEvenly(t *testing.T, db pgtest.Database) {
	db.Run(createClock + onStoppedClock(generator(t, api.DefaultLayout(), api.Slot{}, 0)) + createTable +
		"DO $$ BEGIN FOR n IN 1..1600 LOOP UPDATE clock SET ms = ms + 1000; INSERT INTO rows DEFAULT VALUES; END LOOP; END $$")
	db.Gives("SELECT count(*), bool_and(size BETWEEN 70 AND 130) FROM (SELECT count(*) AS size FROM rows GROUP BY id % 16) shards", "16|t")
}

func anyRoleDrawsAndOnlyTheOwnerSets(t *testing.T, db pgtest.Database) {
	const schema = `"it's $body$ 100%"`
	const inSchema = "SET search_path = " + schema + ";"
	layout := api.DefaultLayout()
	db.Run("CREATE SCHEMA " + schema + "; GRANT USAGE ON SCHEMA " + schema + " TO app;" + inSchema + generator(t, layout, api.Slot{}, 0) +
		createTable + "ALTER TABLE rows SET SCHEMA public; GRANT INSERT ON public.rows TO app")
	db.As("app").Run(insert(10_000))
	db.As("app").Refuses(inSchema+"SELECT setval('snowflake_slot_0_0', 1)", "permission denied")
	db.As("postgres").Run(inSchema + generator(t, layout, api.Slot{Worker: 1}, 0))
	db.As("app").Run(insert(10_000))
}

func whatCouldRepeatAnIDIsNotInstalled(t *testing.T, db pgtest.Database) {
	sql := generator(t, api.DefaultLayout(), api.Slot{}, 0)
	db.Run("CREATE FUNCTION snowflake_id() RETURNS bigint RETURN 7; CREATE SCHEMA other")
	db.Refuses(sql, "that snowflaked did not write")
	db.Run("ALTER FUNCTION snowflake_id RENAME TO old_id;" + sql)
	db.Refuses("SET search_path = other, public;"+sql, "in use in schema public")
	db.Run("SET search_path = other, public;" + generator(t, api.DefaultLayout(), api.Slot{Worker: 2}, 0))
	// psql goes on after an error unless it is told to stop.
	db.Gives("\\set ON_ERROR_STOP 0\n"+generator(t, layoutOf(t, "discord", "", ""), api.Slot{Worker: 1}, 0)+
		"\\echo :LAST_ERROR_SQLSTATE\nSELECT (snowflake_id() >> 12) & 1023", "P0001\n0")
}

func aRestoredDumpGoesOnAboveItsRows(t *testing.T, db, restored pgtest.Database) {
	db.Run(createClock + onStoppedClock(generator(t, api.DefaultLayout(), api.Slot{}, 0)) + createTable + insert(100))
	dump, err := db.Program("", "pg_dump")
	must(t, err)
	restored.Run(dump)
	restored.Refuses(setClock(noon-1)+insert(1), "behind")
	restored.Run(setClock(noon) + insert(100) + ";" + setClock(noon+1) + insert(100))
}

func TestACrashOfPostgreSQLForgetsNoCommittedID(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	db := server.NewDatabase(t)
	db.Run(createClock + onStoppedClock(generator(t, api.DefaultLayout(), api.Slot{}, 0)) + createTable)
	for _, unixMs := range []int64{noon, noon, noon + 5} {
		db.Run(setClock(unixMs))
		inSessions(t, db, 4, strings.Repeat(insert(7)+";", 10)+"BEGIN;"+insert(3))
		server.Crash()
	}
	db.Refuses(setClock(noon)+insert(1), "5 ms behind")
	db.Gives(setClock(noon+5)+insert(100)+"; SELECT count(*) FROM rows", "940")
}
