package fake_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/api/client/fake"
)

// daemon/internal/clienttest compares the fake's counters and sequences with the daemon's.

var (
	ctx  = context.Background()
	noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
)

func TestAFixedClockGivesTheSameAscendingIDsInEveryLayout(t *testing.T) {
	for _, name := range api.LayoutNames() {
		layout, _ := api.ParseLayout(name, "", "")
		options := fake.Options{Layout: layout, Now: func() time.Time { return noon }}
		ids, err := fake.New(t, options).Client().NextN(ctx, 10_000)
		again, _ := fake.New(t, options).Client().NextN(ctx, 10_000)
		if err != nil || !slices.Equal(ids, again) || !slices.IsSorted(ids) || len(slices.Compact(ids)) != 10_000 {
			t.Fatalf("%s: %d IDs, %v", name, len(ids), err)
		}
		if parts, _ := layout.Decode(ids[0]); !parts.Time().Equal(noon) {
			t.Errorf("%s: the first ID is of %s", name, parts.Time())
		}
	}
}

func TestTwoFakesHaveTheirOwnSlots(t *testing.T) {
	status, err := fake.New(t, fake.Options{}).Client().Status(ctx)
	fleet, otherErr := fake.New(t, fake.Options{}).Client().Fleet(ctx)
	if err != nil || otherErr != nil || status.Slots[0] == fleet.Slots[0].Slot {
		t.Errorf("got %v, %v and %v, %v", status, err, fleet, otherErr)
	}
}

func TestCountersExpireByTheTestsClock(t *testing.T) {
	var hours atomic.Int64
	c := fake.New(t, fake.Options{Now: func() time.Time { return noon.Add(time.Duration(hours.Load()) * time.Hour) }}).Client()
	err := c.Set(ctx, "n", 5, noon.Add(time.Hour))
	before, _ := c.Incr(ctx, "n")
	hours.Add(1)
	if after, _ := c.Incr(ctx, "n"); err != nil || before != 6 || after != 1 {
		t.Errorf("got %d, then %d, and %v", before, after, err)
	}
}

func TestFailuresReachTheApplicationAndOnlyAnUncertainWriteApplies(t *testing.T) {
	daemon := fake.New(t, fake.Options{})
	c := daemon.Client()
	for _, code := range api.Codes() {
		daemon.Refuse(code)
		_, idErr := c.Next(ctx)
		_, incrErr := c.Incr(ctx, "n")
		if status, _ := c.Status(ctx); !errors.Is(idErr, code) || !errors.Is(incrErr, code) || status.State != api.Refusing {
			t.Errorf("%s: got %v, %v and %s", code, idErr, incrErr, status.State)
		}
	}
	daemon.Resume()
	daemon.Stop()
	if _, err := c.Incr(ctx, "n"); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("while stopped: %v", err)
	}
	daemon.Start()
	if value, _, err := c.Get(ctx, "n"); value != 1 || err != nil {
		t.Errorf("got %d, %v", value, err)
	}
}
