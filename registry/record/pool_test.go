package record_test

import (
	"fmt"
	"strings"
	"testing"

	"snowflaked/api"
	"snowflaked/registry/record"
)

func ranges(t *testing.T, text string) record.Ranges {
	t.Helper()
	parsed, err := record.ParseRanges(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestRangesAreSortedAndMerged(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"": "", "Any": "", "007": "7", "20, 8 - 15,": "8-15,20", "1-5,2-3,6": "1-6", "3–4": "3-4"} {
		if got := ranges(t, given).String(); got != want {
			t.Errorf("%q is %q, want %q", given, got, want)
		}
	}
	for _, given := range []string{"-1", "5-2", "1,,2", ",", "1-", "0x10", "1.5", "99999999999999999999"} {
		if got, err := record.ParseRanges(given); err == nil {
			t.Errorf("%q was read as %s", given, got)
		}
	}
}

func TestPoolPairsEveryDatacenterWithEveryWorker(t *testing.T) {
	t.Parallel()
	pool, err := record.NewPool(api.DefaultLayout(), ranges(t, "1,31"), ranges(t, "0-1,9"))
	if err != nil {
		t.Fatal(err)
	}
	var slots []api.Slot
	for n := range pool.Size() {
		slots = append(slots, pool.At(n))
	}
	if got := fmt.Sprint(slots); got != "[1/0 1/1 1/9 31/0 31/1 31/9]" || !pool.Has(slots[5]) || pool.Has(api.Slot{Datacenter: 1, Worker: 2}) {
		t.Errorf("the pool is %s", got)
	}
	_, err = record.NewPool(api.DefaultLayout(), nil, ranges(t, "30-32"))
	if !strings.Contains(fmt.Sprint(err), "--worker 30-32 is outside 0-31") {
		t.Errorf("got %v", err)
	}
}
