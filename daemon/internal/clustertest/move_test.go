package clustertest

import (
	"testing"
	"time"

	"snowflaked/api"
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
