package main_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

// Each ID is computed with the constants and shifts of its generator, and decoded with the flags in the manual.
func TestTheManualHasTheLayoutsOfCommonGenerators(t *testing.T) {
	t.Parallel()
	const (
		ms              = int64(1_787_000_000_000)
		beforeBaiduEnds = int64(1_700_000_000_000)
		twitter         = (ms-1288834974657)<<22 | 19<<17 | 21<<12 | 45
		twitterByNode   = (ms-1288834974657)<<22 | 1001<<12 | 45
	)
	shardingSphere := time.Date(2016, 11, 1, 0, 0, 0, 0, time.FixedZone("Shanghai", 8*3600)).UnixMilli()
	yitterCSharp := time.Date(2020, 2, 20, 2, 20, 2, 20e6, time.UTC).UnixMilli()
	sonyflake := func(year int, month time.Month) int64 {
		return (ms-time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixMilli())/10<<24 | 45<<16 | 60001
	}
	generators := map[string]struct{ id, unixMs, datacenter, worker int64 }{
		"Twitter":               {twitter, ms, 19, 21},
		"MyBatis-Plus":          {twitter, ms, 19, 21},
		"Hutool":                {twitter, ms, 19, 21},
		"Leaf (snowflake mode)": {twitterByNode, ms, 0, 1001},
		"bwmarrin/snowflake":    {twitterByNode, ms, 0, 1001},
		"ShardingSphere":        {(ms-shardingSphere)<<22 | 1001<<12 | 45, ms, 0, 1001},
		"Baidu UidGenerator":    {(beforeBaiduEnds-1463673600000)/1000<<35 | 4000001<<13 | 45, beforeBaiduEnds, 0, 4000001},
		"yitter (Java, Go, C)":  {(ms-1582136402000)<<12 | 61<<6 | 45, ms, 0, 61},
		"yitter (C#)":           {(ms-yitterCSharp)<<12 | 61<<6 | 45, ms, 0, 61},
		"Sonyflake v1":          {sonyflake(2014, 9), ms, 0, 60001},
		"Sonyflake v2":          {sonyflake(2025, 1), ms, 0, 60001},
		"go-katsubushi":         {(ms-1420070400000)<<22 | 1001<<12 | 45, ms, 0, 1001},
		"Discord":               {(ms-1420070400000)<<22 | 19<<17 | 21<<12 | 45, ms, 19, 21},
		"Instagram":             {(ms-1314220021721)<<23 | 8001<<10 | 45, ms, 0, 8001},
		"Mastodon":              {ms<<16 | 45, ms, 0, 0},
		"Seata":                 {1001<<53 | (ms-1588435200000)<<12 | 45, ms, 0, 1001},
	}
	page, err := os.ReadFile("../../docs/migrating.md")
	must(t, err)
	rows := regexp.MustCompile("(?m)^\\| (.+) \\| `(--layout (\\S+?)(?: [^`]*)?)` \\|(.*)").FindAllStringSubmatch(string(page), -1)
	if len(rows) != len(generators) {
		t.Fatalf("the table has %d rows, and the test %d", len(rows), len(generators))
	}
	u := newUser(t)
	for _, row := range rows {
		name, flags, fields, advice := row[1], row[2], row[3], row[4]
		want := generators[name]
		u.typing(fmt.Sprint("1,ann,", want.id)).run("decode --json "+flags).
			prints(0, fmt.Sprintf(`"unix_ms":%d,"datacenter":%d,"worker":%d,"sequence":45}`, want.unixMs, want.datacenter, want.worker))
		if _, err := api.ParseLayout(fields, "", ""); (err != nil) != strings.Contains(advice, "not served") {
			t.Errorf("%s: the table says %q, and serving gives %v", name, advice, err)
		}
	}
}
