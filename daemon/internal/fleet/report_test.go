package fleet_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

func TestHostIsListedAsSlotlessUntilItHasASlot(t *testing.T) {
	for name, standalone := range map[string]bool{"standalone, with no lease": true, "under its lease": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := registry.On(etcdfake.New(func() time.Duration { return 0 }), etcdconn.Backend{Embedded: standalone}, registry.DefaultPrefix)
				self := record.Presence{Identity: store.Identity()}
				if !standalone {
					self.Lease, _ = store.Grant(t.Context(), time.Hour)
				}
				for _, slots := range [][]api.Slot{nil, {{}}} {
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					fleet.Report(ctx, fleet.ReportConfig{
						Registry: store, Self: record.Holder{Host: "web1"},
						Status: func() api.Status { return api.Status{Slots: slots} },
						View:   func() record.ClusterView { return record.ClusterView{Self: self} },
					})
					cancel()
					if got, err := store.ReadFleet(t.Context(), time.Now()); err != nil || len(got.Slotless) != 1-len(slots) {
						t.Errorf("with the slots %v: got %+v, %v", slots, got, err)
					}
				}
			})
		})
	}
}
