package clustertest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

func TestWipedEtcdGetsItsRecordAndClaimsBackBeforeNewcomers(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	veteran, link := etcd.linkedHost("0")
	status := awaitExtension(t, veteran.Start())
	finish := demandIDs(t, veteran)
	etcd.Wipe()
	etcd.awaitRegistered(status)
	if got := etcd.snapshot().Cluster.ID; got != clusterID {
		t.Errorf("the cluster's id became %s", got)
	}

	link.Cut() // this time a newcomer gets there first
	etcd.Wipe()
	newcomer := etcd.host("0")
	newcomer.Config.LeaseTTL *= 100
	awaitRefusal(t, launch(t, newcomer), api.NoSlot, "only returning daemons")
	link.Heal()
	etcd.awaitRegistered(status)
	etcd.do(clientv3.OpDelete(prefix + "settling"))
	awaitRefusal(t, newcomer, api.NoSlot, "slot 0/0 is taken")
	finish()
}

func TestHostThatReturnsAfterALossLeavesItsSlotsNewHolderAlone(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	absent, link := etcd.linkedHost("7")
	end := *absent.Start().AwaitState(api.Serving).ReservedUntil
	link.Cut()
	heir := etcd.host("7")
	setClock(heir, end.Add(time.Minute))
	status := heir.Start().AwaitState(api.Serving)
	finish := demandIDs(t, heir)
	etcd.Wipe()
	token := etcd.awaitRegistered(status).Mark.Token

	setClock(absent, end.Add(time.Minute))
	link.Heal()
	awaitRefusal(t, absent, api.NoSlot, "lost history")
	if mark := etcd.snapshot().View(status.Slots[0]).Mark; mark.Token != token {
		t.Errorf("the mark became %+v", mark)
	}
	finish()
}

func copyMembers(t *testing.T, etcd *site) (restore func()) {
	t.Helper()
	backups := t.TempDir()
	etcd.Stop()
	for _, member := range etcd.Members {
		check(t, os.CopyFS(filepath.Join(backups, member.Config.Name), os.DirFS(member.Config.Dir)))
	}
	etcd.Start()
	return func() {
		etcd.Stop()
		for _, member := range etcd.Members {
			check(t, os.RemoveAll(member.Config.Dir))
			check(t, os.Rename(filepath.Join(backups, member.Config.Name), member.Config.Dir))
		}
		etcd.Start()
	}
}

func TestRestoredSnapshotHasItsMarksRaisedAgainAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	older := etcd.host("").Start()
	awaitExtension(t, older)
	finishOlder := demandIDs(t, older)
	restore := copyMembers(t, etcd)

	newer := etcd.host("").Start()
	acknowledged := []api.Status{awaitExtension(t, older), awaitExtension(t, newer)}
	finishNewer := demandIDs(t, newer)
	restore()
	for _, status := range acknowledged {
		etcd.awaitRegistered(status)
	}
	finishOlder()
	finishNewer()
	check(t, mentions(newer.Log.String(), "etcd has lost this slot's mark"))
}

func TestKeysDeletedByHandComeBackAndFailNoRequest(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	hosts := etcd.startHosts(2)
	finish := demandIDs(t, hosts...)
	for _, folder := range []string{"marks/", "slots/", ""} {
		acknowledged := []api.Status{hosts[0].Status(), hosts[1].Status()}
		etcd.do(clientv3.OpDelete(prefix+folder, clientv3.WithPrefix()))
		for _, status := range acknowledged {
			etcd.awaitRegistered(status)
		}
	}
	finish()
	if got := etcd.snapshot().Cluster.ID; got != clusterID {
		t.Errorf("the cluster's id became %s", got)
	}
}
