package clustertest

import (
	"fmt"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

// An export shows such a slot as unused, so the new cluster does not hold it.
func TestClaimThatRanOutIsNotTakenUpAgainDuringAMove(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host, link := etcd.linkedHost("")
	reservedUntil := *host.Start().AwaitState(api.Serving).ReservedUntil
	link.Cut()
	_, err := etcd.host("").Start().Client().Freeze(t.Context(), "", true)
	check(t, err)
	setClock(host, reservedUntil.Add(time.Second))
	link.Heal()
	awaitRefusal(t, host, api.NoSlot, "moving to another cluster")
}

// A thaw of the old cluster would hand out the numbers that the new one already has.
func TestMoveOutlastsALossInTheOldCluster(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ inSnapshot, hostKnows, newcomerFirst bool }{
		"only the snapshot has the move":     {inSnapshot: true, newcomerFirst: true},
		"only a host knows of the move":      {hostKnows: true},
		"a newcomer records the loss before": {hostKnows: true, newcomerFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := settledSite(t, 1)
			host, link := etcd.linkedHost("")
			conn := host.Start().Dial()
			for n := range 50 { // a log that a restored one does not soon outgrow
				expect(t, conn, fmt.Sprint(":", n+1), "INCR", "orders")
			}
			snapshot := etcd.Save()
			_, err := host.Client().Freeze(t.Context(), "", true)
			check(t, err)
			if test.inSnapshot {
				snapshot = etcd.Save()
			}
			if !test.hostKnows {
				host.Kill()
			}
			link.Cut()
			etcd.Restore(snapshot, 0)
			if test.newcomerFirst {
				awaitRefusal(t, launch(t, etcd.host("")), api.NoSlot, "restored")
			}
			link.Heal()
			daemontest.Eventually(t, "a freeze for both causes", func() error {
				if freeze := etcd.snapshot().Cluster.Era.Frozen; freeze == nil || !freeze.LostHistory || !freeze.Moving {
					return fmt.Errorf("the freeze is %+v", freeze)
				}
				return nil
			})
			late := etcd.host("")
			late.Config.Reserve *= 2 // a longer reserve renews the wait for slots
			awaitRefusal(t, launch(t, late), api.NoSlot, "moving to another cluster")
			if wait := etcd.entries(prefix + "settling"); len(wait) != 1 || wait[0].Lease != 0 {
				t.Errorf("the wait for slots can end: %v", wait)
			}
		})
	}
}
