package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
	"snowflaked/daemon/doctor"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

// awaitBackup waits until one host keeps a backup, which has all that etcd has now.
func (s *site) awaitBackup() {
	s.t.Helper()
	var latest int64
	for _, folder := range []string{"counters/", "sequences/", "list/", "slots/"} {
		for _, entry := range s.entries(prefix + folder) {
			latest = max(latest, entry.ModRevision)
		}
	}
	daemontest.Eventually(s.t, "the backup", func() error {
		backups := s.snapshot().Cluster.Backups
		for _, backup := range backups {
			if backup.Confirmed.Revision < latest {
				return fmt.Errorf("that of %q is at revision %d of %d", backup.Host, backup.Confirmed.Revision, latest)
			}
		}
		if len(backups) != 1 {
			return fmt.Errorf("there are %+v", backups)
		}
		return nil
	})
}

// expectOnceHealed repeats a command while it is refused. The first answer must be the right one.
func expectOnceHealed(t *testing.T, conn *daemontest.Conn, want string, words ...string) {
	t.Helper()
	daemontest.Eventually(t, "the end of the freeze", func() error {
		reply := conn.Do(words...)
		if err := reply.Err(); errors.Is(err, api.Frozen) || errors.Is(err, api.Unavailable) {
			return err
		} else if got := daemontest.Show(reply); got != want {
			t.Fatalf("%.80q = %s, want %s", words, got, want)
		}
		return nil
	})
}

// gapsOf runs a thaw with no skip, which must leave the freeze on.
func gapsOf(t *testing.T, host *daemontest.Host) api.Gaps {
	t.Helper()
	thawed, err := host.Client().EndFreeze(t.Context(), api.ThawRequest{})
	if check(t, err); !thawed.StillFrozen || thawed.Gaps == nil {
		t.Fatalf("a thaw with no skip says %+v", thawed)
	}
	expectRefusal(t, host.Dial(), api.Frozen, "INCR", "orders")
	return *thawed.Gaps
}

// dump returns a function that replaces the keys under a prefix with the cluster's as they are now, as etcdctl would.
func (s *site) dump() (putBack func(under string)) {
	s.t.Helper()
	entries := s.entries(prefix)
	return func(under string) {
		s.t.Helper()
		var puts []clientv3.Op
		for _, entry := range entries {
			if entry.Lease == 0 {
				puts = append(puts, clientv3.OpPut(under+strings.TrimPrefix(string(entry.Key), prefix), string(entry.Value)))
			}
		}
		// A daemon may create the cluster again in between, and a dump over live keys is another case.
		s.must("the dump", func(ctx context.Context) error {
			s.do(clientv3.OpDelete(under, clientv3.WithPrefix()))
			put, err := s.operator.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(under+"cluster"), "=", 0)).Then(puts...).Commit()
			if err == nil && !put.Succeeded {
				return errors.New("the cluster is there again")
			}
			return err
		})
	}
}

func TestFleetRefillsEtcdExactlyAfterEveryKindOfLoss(t *testing.T) {
	t.Parallel()
	restore := func(bump uint64) func(*site) func() {
		return func(etcd *site) func() {
			snapshot := etcd.Save()
			return func() { etcd.Restore(snapshot, bump) }
		}
	}
	wipe := func(etcd *site) func() { return etcd.Wipe }
	for name, test := range map[string]struct {
		prepare func(*site) (lose func())
		// restarts is set if every daemon ends once etcd is away, and starts again after the loss.
		restarts bool
	}{
		"wiped":                          {prepare: wipe},
		"restored":                       {prepare: restore(0)},
		"wiped, daemons restarted":       {prepare: wipe, restarts: true},
		"restored with a bump, likewise": {prepare: restore(1_000_000), restarts: true},
		"dumped and put back": {prepare: func(etcd *site) func() {
			putBack := etcd.dump()
			return func() { putBack(prefix) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := settledSite(t, 1)
			keeping, busyHost := etcd.namedHost("web").Start(), etcd.namedHost("web")
			busyHost.Config.NoBackup = true
			idle, busy := keeping.Dial(), confine(t, busyHost, "20").Start().Dial()
			for n := range 4 { // they race, so the counter is a shared one
				expect(t, []*daemontest.Conn{busy, idle}[n%2], fmt.Sprint(":", n+1), "INCR", "orders")
			}
			expect(t, idle, ":1", "NEXTSEQ", "tickets")
			for _, name := range []string{"stock", "session", "daily"} {
				expect(t, idle, "+OK", "SET", name, "9", "EX", "1000")
			}
			lose := test.prepare(etcd)

			busyHost.Stop() // the mark in the snapshot is now that of an earlier claim of its own
			busy = busyHost.Start().Dial()
			visitor := confine(t, etcd.namedHost("visitor"), "21")
			visitor.Config.NoBackup = true
			visit := visitor.Start().AwaitID()
			expect(t, visitor.Dial(), "+OK", "SEQFLOOR", "rows", "10")
			expect(t, visitor.Dial(), "+OK", "SEQFLOOR", "rows", "5000") // now the sequence exists, so the floor is stored
			visitor.Stop()
			_, err := keeping.Client().Hold(t.Context(), api.HoldRequest{SlotRanges: api.SlotRanges{Datacenters: "9", Workers: "9"}, Note: "old fleet"})
			check(t, err)
			etcd.awaitBackup()
			// The backup is about a second behind, so these are mostly in the busy host's journal alone.
			expect(t, busy, ":101", "NEXTSEQ", "tickets")
			expect(t, busy, ":600", "INCRBY", "orders", "596")
			expect(t, busy, ":2", "DECRBY", "stock", "7")
			expect(t, busy, ":1", "DEL", "session")
			expect(t, busy, ":1", "EXPIRE", "daily", "5000")
			expect(t, busy, ":1", "INCR", "orders:today")

			if test.restarts {
				etcd.Stop()
				awaitDegraded(t, keeping)
				keeping.Stop()
				busyHost.Kill()
				lose()
				idle, busy = launch(t, keeping).Dial(), launch(t, busyHost).Dial()
			} else {
				finish := demandIDs(t, keeping, busyHost)
				defer finish()
				lose()
			}
			expectOnceHealed(t, idle, ":601", "INCR", "orders")
			expectOnceHealed(t, busy, `["601" "2" nil "9" "1"]`, "MGET", "orders", "stock", "session", "daily", "orders:today")
			if daily, stock := idle.Do("TTL", "daily").Int, idle.Do("TTL", "stock").Int; daily < 4000 || stock < 1 || stock > 1000 {
				t.Errorf("the expiries are in %d s and %d s", daily, stock)
			}
			newcomer := confine(t, etcd.host(""), "21").Start()
			expect(t, newcomer.Dial(), ":201", "NEXTSEQ", "tickets")
			expect(t, newcomer.Dial(), ":5001", "NEXTSEQ", "rows")
			check(t, mentions(busy.Do("WHOIS", visit.String()).Text, `"host":"visitor"`))
			etcd.awaitKeys(prefix+"floors/", prefix+"floors/rows")
			etcd.awaitRegistered(busyHost.AwaitState(api.Serving))
			if held := etcd.snapshot().View(api.Slot{Datacenter: 9, Worker: 9}); !held.Held() || held.Holder.Note != "old fleet" {
				t.Errorf("the held slot is %+v", held)
			}
			if thawed := thaw(t, keeping, 1000, ""); !thawed.Healed || thawed.Counters > 0 {
				t.Errorf("a thaw that comes late says %+v", thawed)
			}
		})
	}
}

// Neither the revision nor the log index shows these restores, and the host that lost a write is not there to say so.
func TestRestoreIsNoticedWhileTheHostThatCountedIsDown(t *testing.T) {
	t.Parallel()
	for name, bump := range map[string]uint64{"with a bump": 1_000_000, "with other programs writing first": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := settledSite(t, 1)
			link := etcdtest.LinkTo(t, etcd.Proxy(etcd.Members[0]))
			idle, down := etcd.hostAt("", link.URL()), etcd.hostAt("", link.URL())
			down.Config.HostName, down.Config.NoBackup = "down", true // or the newest backup might go down with it
			idle.Start()
			expect(t, down.Start().Dial(), ":1", "INCR", "orders")
			snapshot := etcd.Save()
			expect(t, down.Dial(), ":50", "INCRBY", "orders", "49")
			etcd.awaitBackup()
			expect(t, down.Dial(), ":51", "INCR", "orders")
			down.Kill()

			link.Cut()
			etcd.Restore(snapshot, bump)
			for range 200 {
				etcd.do(clientv3.OpPut("/another program", ""))
			}
			link.Heal()
			awaitFrozen(t, idle)
			if gaps := gapsOf(t, idle); !slices.Equal(gaps.Missing, []string{"down"}) || !gaps.Qualifies || len(gaps.Busiest) != 1 || gaps.Busiest[0].Name != "orders" {
				t.Errorf("the gaps are %+v", gaps)
			}
			launch(t, down)
			expectOnceHealed(t, idle.Dial(), ":52", "INCR", "orders")
		})
	}
}

func TestKeysMirroredToAnotherPrefixStayFrozenUntilASkip(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	conn := etcd.host("").Start().Dial()
	expect(t, conn, ":8", "INCRBY", "orders", "8")
	etcd.dump()("/mirror/")
	expect(t, conn, ":600", "INCRBY", "orders", "592")
	copied := etcd.host("")
	copied.Config.EtcdPrefix = "/mirror"
	awaitFreeze(t, launch(t, copied), "copied")
	if gaps := gapsOf(t, copied); gaps.Qualifies || gaps.CompleteUntil != nil {
		t.Errorf("the gaps are %+v", gaps)
	}
	thaw(t, copied, 1000, "")
	expect(t, copied.Dial(), ":1009", "INCR", "orders")
}

// The host has its namesake's name, and would not read etcd again for 20 s.
func TestThawWaitsForAHostWithALongLeaseAndTheSameName(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	quick := etcd.namedHost("web").Start()
	slow, link := etcd.linkedHost("")
	slow.Config.HostName, slow.Config.NoBackup, slow.Config.LeaseTTL, slow.Config.Reserve = "web", true, time.Minute, time.Hour
	etcd.awaitBackup()
	expect(t, quick.Dial(), ":1", "INCR", "refunds")
	expect(t, slow.Start().Dial(), ":1", "INCR", "orders")
	link.Cut()
	etcd.Wipe()
	awaitFrozen(t, quick)
	if gaps := gapsOf(t, quick); !slices.Equal(slices.Concat(gaps.Missing, gaps.Forgotten), []string{"web"}) {
		t.Errorf("the gaps are %+v", gaps)
	}
	link.Heal()
	expectOnceHealed(t, quick.Dial(), ":2", "INCR", "orders")
}

func TestFleetWithAReleasedDaemonDoesNotThawByItself(t *testing.T) {
	t.Parallel()
	released, etcd := daemontest.ReleasedBinary(t), settledSite(t, 1)
	host := etcd.host("").Start()
	old := daemontest.Dial(t, startReleased(t, released, etcd.URLs()[0]))
	expect(t, host.Dial(), ":1", "INCR", "orders")
	etcd.awaitBackup()
	expect(t, old, ":2", "INCR", "orders")
	etcd.Wipe()
	awaitFrozen(t, host)
	if gaps := gapsOf(t, host); !slices.Equal(slices.Concat(gaps.Missing, gaps.Forgotten), []string{"released"}) {
		t.Errorf("the gaps are %+v", gaps)
	}
	thaw(t, host, 100, "")
	expectOnceHealed(t, old, ":103", "INCR", "orders")
	expect(t, host.Dial(), ":104", "INCR", "orders")
}

func TestEachNameGetsOneSkipAndLosesAnExpiryThatMayHaveBeenExtended(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	gone := etcd.host("").Start()
	conn := gone.Dial()
	for n := range 50 { // a log that a restored one does not soon outgrow
		expect(t, conn, fmt.Sprint(":", n+1), "INCR", "orders")
	}
	expect(t, conn, "+OK", "SET", "refunds", "120", "EX", "5000")
	expect(t, conn, ":1", "NEXTSEQ", "tickets")
	expect(t, conn, "+OK", "SET", "visits", "7", "PX", "1500")
	snapshot := etcd.Save()
	expiresBy := time.Now().Add(1500 * time.Millisecond)
	gone.Kill()
	etcd.Restore(snapshot, 1_000_000)

	fresh := launch(t, etcd.host("")) // it has no memory, so only the log index shows the restore
	awaitFrozen(t, fresh)
	if gaps := gapsOf(t, fresh); gaps.Qualifies || gaps.CompleteUntil != nil {
		t.Errorf("the gaps are %+v", gaps)
	}
	time.Sleep(time.Until(expiresBy))
	for pattern, skip := range map[string]int64{"orders": 100, "refunds": 0} {
		if thawed := thaw(t, fresh, skip, pattern); !thawed.StillFrozen {
			t.Fatalf("the skip of %s says %+v", pattern, thawed)
		}
	}
	expectRefusal(t, fresh.Dial(), api.Frozen, "NEXTSEQ", "tickets")
	if thawed := thaw(t, fresh, 10_000, ""); thawed.Counters != 1 || thawed.Sequences != 1 || thawed.Persisted != 1 {
		t.Errorf("the thaw says %+v", thawed)
	}
	conn = fresh.Dial()
	expect(t, conn, `["150" "120" "10007"]`, "MGET", "orders", "refunds", "visits")
	expect(t, conn, ":10101", "NEXTSEQ", "tickets")
	if kept, removed := conn.Do("TTL", "refunds").Int, conn.Do("TTL", "visits").Int; kept < 4000 || removed != -1 {
		t.Errorf("the expiries are in %d s and %d s", kept, removed)
	}
}

func TestHostThatMissedTheThawBindsTheOthersEvenIfItsFirstTryFails(t *testing.T) {
	t.Parallel()
	var failed atomic.Bool
	etcd := settledSite(t, 1, func(config *embed.Config) {
		config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(
			func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
				if text := fmt.Sprint(request); mentions(text, "request_put", "floors/tickets") == nil && !failed.Swap(true) {
					return nil, status.Error(codes.Aborted, "a fault that the call itself does not retry")
				}
				return handle(ctx, request)
			})}
	})
	present := etcd.host("")
	late, link := etcd.linkedHost("")
	present.Config.NoBackup, late.Config.NoBackup = true, true
	expect(t, present.Start().Dial(), ":1", "INCR", "orders")
	check(t, ask(t, late.Start().Dial(), "NEXTSEQ", "tickets", "50").Err())
	link.Cut()
	etcd.Wipe()
	awaitFrozen(t, present)
	thaw(t, present, 0, "") // too small, so the next block is the one that the late host has
	conn := present.Dial()
	expect(t, conn, ":1", "NEXTSEQ", "tickets")

	link.Heal()
	etcd.awaitKeys(prefix+"floors/", prefix+"floors/tickets")
	daemontest.Eventually(t, "a ticket above the late host's", func() error {
		if time.Sleep(time.Second); ask(t, conn, "NEXTSEQ", "tickets").Int <= 100 { // fewer than a block within the patience
			return errors.New("it still draws from the same block")
		}
		return nil
	})
	if ticket := ask(t, late.Dial(), "NEXTSEQ", "tickets").Int; ticket <= 100 || !failed.Load() {
		t.Errorf("the late host gives %d, and its first try failed: %t", ticket, failed.Load())
	}
}

func TestBackupOfAStandaloneEtcdFreezesTheClusterThatItIsBroughtTo(t *testing.T) {
	t.Parallel()
	for name, folder := range map[string]string{"with its state file": "", "without": "etcd"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			alone, member := daemontest.New(t), settledSite(t, 1).host("")
			expect(t, alone.Start().Dial(), ":1", "INCR", "orders")
			alone.Stop()
			check(t, os.CopyFS(filepath.Join(member.Config.StateDir, folder), os.DirFS(filepath.Join(alone.Config.StateDir, folder))))
			launch(t, member).Kill() // the evidence must outlast a process that did not get to act on it
			awaitFrozen(t, launch(t, member))
			gapsOf(t, member)
			thaw(t, member, 100, "")
			expect(t, member.Dial(), ":102", "INCR", "orders")
		})
	}
}

func TestDoctorNoticesThatANewEtcdHasNoLogin(t *testing.T) {
	t.Parallel()
	etcd := guardedSite(t)
	host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
	conn := host.Start().Dial()
	expect(t, conn, ":1", "INCR", "orders")
	direct := registry.New(*host.Config.Etcd, prefix)
	defer direct.Close()
	examine := func() string {
		return fmt.Sprint(doctor.Examine(t.Context(), doctor.Host{Daemon: client.Options{Socket: host.Socket()}, Etcd: direct}))
	}
	daemontest.Eventually(t, "a backup", func() error { return mentions(examine(), "backups ok kept by", "the newest is") })
	if findings := examine(); strings.Contains(findings, "etcd login") {
		t.Errorf("with the login on, doctor finds %s", findings)
	}
	etcd.RootPassword = ""
	etcd.Wipe()
	expectOnceHealed(t, conn, ":2", "INCR", "orders")
	check(t, mentions(examine(), "etcd login fail", "auth enable")) // though it has a token from before
}

func TestStaleBackupDoesNotReplaceANewerDump(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	away, link := etcd.linkedHost("")
	expect(t, away.Start().Dial(), ":1", "INCR", "orders")
	etcd.awaitBackup()
	link.Cut()
	awaitDegraded(t, away)
	away.Stop()
	link.Heal()
	newcomer := etcd.host("").Start()
	expectOnceHealed(t, newcomer.Dial(), ":5001", "INCRBY", "orders", "5000")
	newcomer.Stop()
	etcd.dump()(prefix)
	awaitFrozen(t, launch(t, away))
	if gaps := gapsOf(t, away); gaps.Qualifies {
		t.Errorf("the gaps are %+v", gaps)
	}
	thaw(t, away, 0, "")
	expect(t, away.Dial(), ":5002", "INCR", "orders")
}

func TestDumpPutOverTheKeysInUseStaysFrozen(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	expect(t, host.Dial(), ":1", "INCR", "orders")
	dump := etcd.entries(prefix)
	expect(t, host.Dial(), ":5001", "INCRBY", "orders", "5000")
	for _, entry := range dump {
		if entry.Lease == 0 {
			etcd.do(clientv3.OpPut(string(entry.Key), string(entry.Value)))
		}
	}
	awaitFreeze(t, host, "dump")
	gapsOf(t, host)
}
