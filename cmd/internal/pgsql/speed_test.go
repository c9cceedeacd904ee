package pgsql_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/pgsql"
	"snowflaked/cmd/internal/pgsql/pgtest"
)

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkInsertsBesideUUIDs fills a primary key from each kind of default in turn. A bare nextval is the limit.
func BenchmarkInsertsBesideUUIDs(b *testing.B) {
	db := pgtest.Start(b).NewDatabase(b)
	db.Run(generator(b, api.DefaultLayout(), api.Slot{}, 0) + createTable +
		"CREATE TABLE uuids (id uuid PRIMARY KEY DEFAULT gen_random_uuid()); CREATE TABLE serials (id bigserial PRIMARY KEY)")
	bulk := func(table string) float64 {
		const rows = 500_000
		began := time.Now()
		db.Run(fmt.Sprintf("INSERT INTO %s SELECT FROM generate_series(1, %d)", table, rows))
		return rows / time.Since(began).Seconds()
	}
	oneRowEach := func(table string) float64 {
		report, err := db.Program("INSERT INTO "+table+" DEFAULT VALUES", "pgbench", "--no-vacuum", "--file=-", "--protocol=prepared", "--client=8", "--transactions=3000")
		must(b, err)
		_, rest, _ := strings.Cut(report, "tps = ")
		rate, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		must(b, err)
		return rate
	}
	for _, shape := range []struct {
		name string
		rate func(table string) float64
	}{{"bulk", bulk}, {"8x1", oneRowEach}} {
		b.Run(shape.name, func(b *testing.B) {
			var ours, ratios, limits []float64
			for b.Loop() {
				db.Run("TRUNCATE rows, uuids, serials")
				rate, uuids, serials := shape.rate("rows"), shape.rate("uuids"), shape.rate("serials")
				ours, ratios, limits = append(ours, rate), append(ratios, rate/uuids), append(limits, serials/uuids)
			}
			b.ReportMetric(median(ours), "rows/s")
			b.ReportMetric(median(ratios), "x-uuid")
			b.ReportMetric(median(limits), "nextval-x-uuid")
		})
	}
}

func BenchmarkBackfill(b *testing.B) {
	const rows = 500_000
	var sql strings.Builder
	must(b, pgsql.WriteBackfill(&sql, api.DefaultLayout(), api.Slot{}))
	db := pgtest.Start(b).NewDatabase(b)
	db.Run(fmt.Sprintf("CREATE TABLE old AS SELECT n, now() - n * interval '1 s' AS made FROM generate_series(1, %d) n", rows))
	for b.Loop() {
		db.Run(sql.String() + "SELECT count(id) FROM (SELECT pg_temp.snowflake_backfill(made) OVER (ORDER BY made, n) AS id FROM old) ids")
	}
	b.ReportMetric(rows*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}
