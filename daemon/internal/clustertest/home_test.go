package clustertest

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/daemontest"
)

func awaitFreeze(t *testing.T, host *daemontest.Host, cause string) {
	t.Helper()
	daemontest.Eventually(t, "the freeze", func() error {
		var got string
		if freeze := host.Status().Frozen; freeze != nil {
			got = freeze.Cause
		}
		return mentions(got, cause)
	})
	expectRefusal(t, host.Dial(), api.Frozen, "INCR", "orders")
}

func runRecover(t *testing.T, host *daemontest.Host) {
	t.Helper()
	dir, err := statedir.OpenDir(host.Config.StateDir, "")
	check(t, err)
	defer dir.Close()
	_, err = statedir.Recover(dir)
	check(t, err)
}

func TestFlagsThatLeadAwayFromTheClusterExitAndCreateNothing(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	neighbour := etcd.host("")
	neighbour.Config.EtcdPrefix = "/other"
	otherID := neighbour.Start().Status().ClusterID
	host := etcd.host("7").Start()
	host.Kill()
	home := host.Config

	host.Config.EtcdPrefix = "/typo"
	awaitExit(t, launch(t, host), clusterID, "/typo/", "recover")
	etcd.awaitKeys("/typo")
	host.Config.EtcdPrefix = "/other"
	awaitExit(t, launch(t, host), clusterID, "--cluster-id "+otherID)
	host.Config.Etcd = nil
	if err := host.Launch(); err == nil {
		t.Fatal("a member started standalone")
	} else if _, missing := os.Stat(filepath.Join(host.Config.StateDir, "etcd")); mentions(err.Error(), clusterID, "embedded etcd") != nil || missing == nil {
		t.Errorf("got %v, and the directory has an etcd/: %t", err, missing == nil)
	}

	host.Config = home
	expect(t, host.Start().Dial(), ":1", "INCR", "orders") // at once: its claim on its one slot has been kept
	expect(t, neighbour.Dial(), ":1", "INCR", "orders")
}

func TestAHostMovesWithConsentAndFreezesNothing(t *testing.T) {
	t.Parallel()
	first, second := settledSite(t, 1), emptySite(t, 1)
	issued, host := newLedger(t), first.host("").Start()
	for range 50 { // so that it has seen a higher revision than the second etcd's
		ask(t, host.Dial(), "INCR", "orders")
	}
	issued.draw(host)
	host.Stop()
	founder := second.host("").Start()
	host.Config.Etcd, host.Config.ClusterID = founder.Config.Etcd, founder.Status().ClusterID
	issued.draw(host.Start())
	expect(t, host.Dial(), ":1", "INCR", "orders")

	host.Stop()
	runRecover(t, host)
	host.Config.ClusterID, host.Config.EtcdPrefix = "", "/new"
	expect(t, host.Start().Dial(), ":1", "INCR", "orders")
	host.Stop()
	host.Config.EtcdPrefix = prefix
	awaitExit(t, launch(t, host), "belongs to cluster") // the consent is used up
}

func TestALossThatTheOldClusterNeverRecordedDoesNotFreezeTheNew(t *testing.T) {
	t.Parallel()
	first, second := settledSite(t, 1), emptySite(t, 1)
	host := first.host("").Start()
	host.Stop()
	first.Wipe()
	first.must("an etcd that takes no writes", func(ctx context.Context) error {
		_, err := pb.NewMaintenanceClient(first.operator.ActiveConnection()).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_NOSPACE})
		return err
	})
	launch(t, host)
	daemontest.Eventually(t, "the loss", func() error { return mentions(host.Log.String(), "etcd lost the record") })
	host.Stop()

	founder := second.host("").Start()
	host.Config.Etcd, host.Config.ClusterID = founder.Config.Etcd, founder.Status().ClusterID
	expect(t, launch(t, host).Dial(), ":1", "INCR", "orders")
}

func TestALostClusterRecordFreezesAtAStartEvenWithItsID(t *testing.T) {
	t.Parallel()
	for cause, replaced := range map[string]bool{"etcd lost the record": false, "was created in its place": true} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			etcd := settledSite(t, 1)
			host := etcd.host("")
			host.Config.ClusterID = clusterID
			host.Start().Stop()
			host.Reboot()
			if etcd.Wipe(); replaced {
				etcd.host("").Start()
			}
			awaitRefusal(t, launch(t, host), api.NoSlot, "etcd has lost history", "thaw")
			awaitFreeze(t, host, "etcd was wiped")
			check(t, mentions(host.Log.String(), cause))
		})
	}
}

func TestAStandaloneDirectoryThatWentBackFreezesAndTakesAnotherSlot(t *testing.T) {
	t.Parallel()
	for cause, goBack := range map[string]func(dir, backup, link string) error{
		"is a copy":          func(dir, backup, _ string) error { _ = os.RemoveAll(dir); return os.CopyFS(dir, os.DirFS(backup)) },
		"was rolled back":    func(dir, _, link string) error { return os.Rename(link, filepath.Join(dir, "state")) },
		"has lost its etcd/": func(dir, _, _ string) error { return os.RemoveAll(filepath.Join(dir, "etcd")) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			host := confine(t, daemontest.New(t), "0-1")
			host.Start().Stop()
			dir, backup, link := host.Config.StateDir, t.TempDir(), filepath.Join(daemontest.ShortTempDir(t), "link")
			check(t, os.CopyFS(backup, os.DirFS(dir)))
			check(t, os.Link(filepath.Join(dir, "state"), link))
			expect(t, host.Start().Dial(), ":1", "INCR", "orders")
			before := decode(t, host.AwaitID())
			host.Stop()
			check(t, goBack(dir, backup, link))
			launch(t, host).Kill() // the evidence must outlast a process that did not get to act on it
			if after := decode(t, host.Start().AwaitID()); after.Slot == before.Slot {
				t.Errorf("it is still in slot %s", after.Slot)
			}
			awaitFreeze(t, host, cause)
		})
	}
}

func TestAStandaloneEtcdThatWasRestoredWithoutItsStateFileFreezes(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t)
	host.Start().Stop()
	backup := t.TempDir()
	check(t, os.CopyFS(backup, os.DirFS(filepath.Join(host.Config.StateDir, "etcd"))))
	expect(t, host.Start().Dial(), ":1", "INCR", "orders")
	host.Stop()

	replacement := daemontest.New(t)
	check(t, os.CopyFS(filepath.Join(replacement.Config.StateDir, "etcd"), os.DirFS(backup)))
	launch(t, replacement).Kill() // the evidence must outlast a process that did not get to act on it
	expectRefusal(t, replacement.Start().Dial(), api.Frozen, "INCR", "orders")
	awaitFreeze(t, replacement, "state file was missing")
}

func TestAStandaloneStateThatWasUnreadableFreezesAfterRecover(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t)
	expect(t, host.Start().Dial(), ":1", "INCR", "orders")
	host.Stop()
	runRecover(t, host)
	expect(t, host.Start().Dial(), ":2", "INCR", "orders") // a readable one shows that it is no backup
	host.Stop()

	check(t, os.Truncate(filepath.Join(host.Config.StateDir, "state"), 10))
	runRecover(t, host)
	runRecover(t, host)
	expectRefusal(t, host.Start().Dial(), api.Frozen, "INCR", "orders")
	thaw(t, host, 10, "*")
	host.Stop()
	expect(t, host.Start().Dial(), ":13", "INCR", "orders")
}

// renumbered shows the state directory on another device, as a remount can.
type renumbered struct {
	statedir.Disk
	by uint64
}

func (d renumbered) Read() ([]byte, statedir.FileID, error) {
	data, id, err := d.Disk.Read()
	id.Device += d.by
	return data, id, err
}

func TestRestartsRebootsChownAndRemountsFreezeNothing(t *testing.T) {
	t.Parallel()
	for name, host := range map[string]*daemontest.Host{"standalone": daemontest.New(t), "member": settledSite(t, 1).host("")} {
		issued, wrap, count := newLedger(t), host.Config.WrapDisk, 0
		remount := func() {
			host.Config.WrapDisk = func(disk statedir.Disk) statedir.Disk { return renumbered{wrap(disk), 1} }
		}
		chown := func() {
			check(t, filepath.WalkDir(host.Config.StateDir, func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, os.Getuid(), os.Getgid()) }))
		}
		host.Start()
		for _, meanwhile := range []func(){func() {}, host.LoseMemory, chown, remount, host.Reboot} {
			for _, end := range []func(){host.Stop, host.Kill} {
				end()
				meanwhile()
				issued.draw(host.Start())
				count++
				if got := ask(t, host.Dial(), "INCR", "orders"); got.Int != int64(count) {
					t.Fatalf("%s, restart %d: %s", name, count, daemontest.Show(got))
				}
			}
		}
	}
}
