package whois_test

import (
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/whois"
)

func TestHistoryIsReadAgainOnlyForNewIDs(t *testing.T) {
	now, reads, holder := time.Now(), 0, "first"
	finder := whois.New(func(api.Parts) (api.SlotHistory, error) {
		reads++
		return api.SlotHistory{Tenures: []api.Tenure{{Host: holder, UntilMs: now.Add(time.Hour).UnixMilli()}}}, nil
	}, func() time.Time { return now })
	expect := func(age time.Duration, wantHost string, wantReads int) {
		t.Helper()
		origin, err := finder.Find(api.Parts{UnixMs: now.Add(-age).UnixMilli()})
		if err != nil || origin.Host != wantHost || reads != wantReads {
			t.Errorf("got %q after %d reads (%v), want %q after %d", origin.Host, reads, err, wantHost, wantReads)
		}
	}
	expect(0, "first", 1)
	expect(0, "first", 1)
	now, holder = now.Add(5*time.Second), "second"
	expect(time.Hour, "first", 1)
	expect(0, "second", 2)
}
