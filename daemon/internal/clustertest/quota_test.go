package clustertest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
)

// A wide write costs etcd over 50 kB, so that a test fills it in few round trips.
const wideKeys, wideNameBytes = 100, 500

func wideNames(group int) (names []string) {
	for n := range wideKeys {
		names = append(names, fmt.Sprintf("%d:%0*d", group, wideNameBytes, n))
	}
	return names
}

// writeWide increments a group of counters in one transaction.
func writeWide(conn *daemontest.Conn, group int) error {
	request := resp.AppendRequest(nil, "MULTI")
	for _, name := range wideNames(group) {
		request = resp.AppendRequest(request, "INCR", name)
	}
	conn.Send(string(resp.AppendRequest(request, "EXEC")))
	for range 1 + wideKeys {
		conn.Reply()
	}
	reply := conn.Reply()
	if len(reply.Items) > 0 { // each holds the refusal
		return reply.Items[0].Err()
	}
	return reply.Err()
}

func awaitQuotaRefusal(t *testing.T, write func() error, phrases ...string) {
	t.Helper()
	daemontest.Eventually(t, "the refusal of counter writes", func() error {
		return mentions(fmt.Sprint(write()), append(phrases, "UNAVAILABLE", "counter writes stop at 70%")...)
	})
}

func TestCounterWritesStopWellBeforeEtcdsQuotaAndIDsGoOn(t *testing.T) {
	t.Parallel()
	const quota = 4 << 20
	etcd := settledSite(t, 1, withQuota(quota))
	etcd.do(clientv3.OpPut("/neighbour", ""))
	host := etcd.host("").Start()
	conn := host.Dial()
	expect(t, conn, ":1", "INCR", "orders")
	expect(t, conn, ":1", "NEXTSEQ", "invoices")
	awaitQuotaRefusal(t, func() error { return writeWide(conn, 0) }, "--auto-compaction-retention", "keys outside the prefix")
	if size := etcd.Status(etcd.Members[0]).DbSize; size > quota*9/10 {
		t.Errorf("etcd has grown to %d of %d bytes", size, quota)
	}

	expectRefusal(t, conn, api.Unavailable, "INCR", "orders")
	expectRefusal(t, conn, api.Unavailable, "SEQFLOOR", "invoices", "1000000")
	expect(t, conn, `"1"`, "GET", "orders")
	expect(t, conn, ":1", "DEL", "orders")
	check(t, conn.Do("NEXTSEQ", "invoices", "1000").Err())
	awaitExtension(t, host)
	etcd.host("").Start()
	if usage := host.Status().Etcd; usage.Compacted {
		t.Error("the daemon compacted an etcd that is not its own")
	}

	etcd.Compact()
	expect(t, conn, ":1", "INCR", "orders")
}

func TestEmbeddedEtcdStaysBoundedUnderSustainedLoad(t *testing.T) {
	t.Parallel()
	const quota = 2 << 20
	host := daemontest.New(t)
	host.Config.QuotaBytes = quota
	conn := host.Start().Dial()
	const writes = 3 * quota / (wideKeys * wideNameBytes)
	for range writes {
		daemontest.Eventually(t, "room for a write", func() error {
			err := writeWide(conn, 0)
			if errors.Is(err, api.Uncertain) {
				t.Fatal(err)
			}
			return err
		})
	}
	expect(t, conn, fmt.Sprintf(`"%d"`, writes), "GET", wideNames(0)[0])
	if usage := host.Status().Etcd; usage.FileBytes > quota*3/2 || !usage.Compacted {
		t.Errorf("etcd reports %+v", usage)
	}
	awaitExtension(t, host)
}

func TestDeletingCountersMakesRoomInAFullEmbeddedEtcd(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t)
	host.Config.QuotaBytes = 2 << 20
	conn, groups := host.Start().Dial(), 0
	awaitQuotaRefusal(t, func() error { groups++; return writeWide(conn, groups) }, "delete counters")
	for group := range groups {
		check(t, ask(t, conn, append([]string{"DEL"}, wideNames(group)...)...).Err())
	}
	expect(t, conn, ":1", "INCR", "orders")
}

func TestEmbeddedEtcdPastItsQuotaRecoversOnceThatIsRaised(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t)
	conn := host.Start().Dial()
	for group := range 40 {
		check(t, writeWide(conn, group))
	}
	host.Stop()
	host.Config.QuotaBytes = 1 << 20
	awaitDegraded(t, launch(t, host), "is full", "a larger --etcd-quota")
	host.Stop()
	host.Config.QuotaBytes = 64 << 20
	expect(t, host.Start().Dial(), ":2", "INCR", wideNames(0)[0])
}

func TestDeletionsAndSequenceBlocksStopTooBeforeEtcdIsFull(t *testing.T) {
	t.Parallel()
	const quota = 8 << 20
	etcd := settledSite(t, 1, withQuota(quota))
	host := etcd.host("").Start()
	conn := host.Dial()
	expect(t, conn, ":1", "NEXTSEQ", "invoices")
	var ballast []clientv3.Op
	for n := range 80 { // small values, since large ones leave gaps that count against the quota
		ballast = append(ballast, clientv3.OpPut(fmt.Sprint("/neighbour/", n), strings.Repeat("x", 700)))
	}
	for etcd.Status(etcd.Members[0]).DbSizeInUse < quota*86/100 {
		etcd.do(clientv3.OpTxn(nil, ballast, nil))
		etcd.commit()
	}
	awaitQuotaRefusal(t, func() error { return conn.Do("INCR", "orders").Err() })
	awaitQuotaRefusal(t, func() error { return conn.Do("NEXTSEQ", "invoices", "1000").Err() })
	expectRefusal(t, conn, api.Unavailable, "DEL", "orders")
	awaitExtension(t, host)
}
