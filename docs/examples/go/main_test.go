package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"snowflaked/api"
	"snowflaked/api/client/fake"
)

var ctx = context.Background()

func TestPrintsFourIDsOrPassesOnTheRefusal(t *testing.T) {
	daemon := fake.New(t, fake.Options{})
	var out strings.Builder
	if err := printIDs(ctx, daemon.Client(), &out); err != nil || len(strings.Fields(out.String())) != 4 {
		t.Errorf("got %q, %v", out.String(), err)
	}

	daemon.Refuse(api.ClockBehind)
	if err := printIDs(ctx, daemon.Client(), &out); !errors.Is(err, api.ClockBehind) {
		t.Errorf("got %v", err)
	}
}
