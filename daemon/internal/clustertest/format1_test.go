package clustertest

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

// formatOneSite has the keys that two released daemons left, as etcdctl printed them.
// The daemon in slot 0/0 was stopped, the one in 0/1 was killed, and 0/2 is held.
func formatOneSite(t *testing.T) *site {
	text, err := os.ReadFile("testdata/format1.txt")
	check(t, err)
	etcd := emptySite(t, 1)
	for entry := range slices.Chunk(strings.Split(strings.TrimSpace(string(text)), "\n"), 2) {
		etcd.do(clientv3.OpPut(entry[0], entry[1]))
	}
	return etcd
}

func TestMarksAndHoldsOfTheFirstFormatStillBind(t *testing.T) {
	t.Parallel()
	etcd := formatOneSite(t)
	mark := time.Date(2027, 1, 2, 5, 6, 59, 954e6, time.UTC)
	host := etcd.host("1-2")
	setClock(host, mark.Add(-2*time.Minute))
	awaitRefusal(t, launch(t, host), api.NoSlot, "1 reserved", "1 held")

	setClock(host, mark)
	if made := decode(t, host.AwaitID()); made.Slot != (api.Slot{Worker: 1}) || !made.Time().After(mark) {
		t.Errorf("the first ID is %+v", made)
	}
	if status := host.Status(); status.ClusterID != "llnhiecsemb2buku2witupib4r" || status.Frozen != nil {
		t.Errorf("the status is %+v", status)
	}
}

func TestNumbersOfTheFirstFormatOpenWholeAndSurviveTheMigration(t *testing.T) {
	t.Parallel()
	etcd := formatOneSite(t)
	first, second := etcd.host("3").Start().Dial(), etcd.host("4").Start().Dial()
	expectAll := func() {
		t.Helper()
		expect(t, first, `["41" "-7" "9223372036854775807" "3" "5"]`, "MGET", "orders", "stock", "largest", "a/b %\nü", "daily")
		expect(t, first, `["0" [["daily" "5" :4102444800000]]]`, "COUNTERS", "0", "MATCH", "daily")
	}
	expectAll()

	for _, conn := range []*daemontest.Conn{etcd.host("5").Start().Dial(), second} {
		defer repeat(t, time.Millisecond, func() { conn.Do("INCR", "raced") })()
	}
	daemontest.Eventually(t, "format 2", func() error { return mentions(string(etcd.entries(prefix + "cluster")[0].Value), `"format":2`) })
	expectAll()
	expect(t, first, ":42", "INCR", "orders")
	expect(t, first, ":101", "NEXTSEQ", "tickets")
	expect(t, first, ":5000001", "NEXTSEQ", "rows")
}
