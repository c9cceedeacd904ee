package clustertest

import (
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry/etcdtest"
)

func TestClaimNeverCarriesItsTokenIntoAnotherCluster(t *testing.T) {
	t.Parallel()
	first, second := settledSite(t, 1), emptySite(t, 1)
	host := first.host("7").Start()
	left := first.awaitRegistered(host.Status())
	host.Kill()
	founder := second.host("8").Start()
	host.Config.Etcd, host.Config.ClusterID = founder.Config.Etcd, founder.Status().ClusterID
	if taken := second.awaitRegistered(host.Start().Status()); taken.Mark.Token == left.Mark.Token {
		t.Errorf("both clusters vouch for token %s", left.Mark.Token)
	}
}

func TestClaimResumesUnderAnotherURLOfItsCluster(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("7").Start()
	left := etcd.awaitRegistered(host.Status())
	host.Kill()
	_, link := etcd.linkedHost("")
	host.Config.Etcd = etcdtest.Backend(t, link.URL())
	if resumed := etcd.awaitRegistered(host.Start().Status()); resumed.Mark.Token != left.Mark.Token {
		t.Errorf("%+v replaced %+v", resumed.Mark, left.Mark)
	}
}

// Readings freeze in this way while a full etcd renews leases but takes no writes.
func TestOldPeerReadingsDoNotStopAResumedClaim(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("7")
	host.Config.Reserve = time.Hour
	host.Start().Kill()
	lease, err := etcd.operator.Grant(t.Context(), 3600)
	check(t, err)
	for worker := range 2 {
		etcd.do(clientv3.OpPut(fmt.Sprint(prefix, "slots/09/0", worker), `{"host":"peer"}`, clientv3.WithLease(lease.ID)))
		etcd.do(clientv3.OpPut(fmt.Sprint(prefix, "marks/09/0", worker),
			fmt.Sprintf(`{"until":%q,"clock":%q}`, api.FormatTime(time.Now()), api.FormatTime(time.Now().Add(-6*time.Minute)))))
	}
	awaitDegraded(t, launch(t, host), "ahead of 2 of the 2 other hosts")
	_, err = host.Next()
	check(t, err)
}
