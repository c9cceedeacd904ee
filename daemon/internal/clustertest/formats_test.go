package clustertest

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/registry/record"
)

// storedSite has the keys that two daemons of an earlier release left, as etcdctl printed them.
// A part of a shared counter is repeated for each of its versions.
// The daemon in slot 0/0 was stopped, the one in 0/1 was killed, and 0/2 is held.
func storedSite(t *testing.T, file string) *site {
	text, err := os.ReadFile("testdata/" + file)
	check(t, err)
	etcd := emptySite(t, 1)
	// The keys must not look copied or restored, so this etcd takes the other's place and gets as long a log.
	here := strings.NewReplacer("cdf818194e3a8c32", strconv.FormatUint(etcd.snapshot().Cluster.EtcdID, 16))
	for range 64 {
		etcd.do(clientv3.OpPut("/padding", ""))
	}
	for entry := range slices.Chunk(strings.Split(strings.TrimSuffix(here.Replace(string(text)), "\n"), "\n"), 2) {
		etcd.do(clientv3.OpPut(entry[0], entry[1]))
	}
	return etcd
}

func expectStoredNumbers(t *testing.T, etcd *site) {
	t.Helper()
	conn := etcd.host("3").Start().Dial()
	expect(t, conn, `["41" "-7" "9223372036854775807" "3" "5"]`, "MGET", "orders", "stock", "largest", "a/b %\nü", "daily")
	expect(t, conn, `["0" [["daily" "5" :4102444800000]]]`, "COUNTERS", "0", "MATCH", "daily")
	expect(t, conn, ":42", "INCR", "orders")
	expect(t, conn, ":101", "NEXTSEQ", "tickets")
	expect(t, conn, ":5000001", "NEXTSEQ", "rows")
}

func TestKeysOfEarlierReleasesOpenWhole(t *testing.T) {
	t.Parallel()
	for file, stored := range map[string]struct{ id, mark string }{
		"format1.txt": {"llnhiecsemb2buku2witupib4r", "2027-01-02T05:06:59.954Z"},
		"format2.txt": {"0582b31b3d16c2a4c73df9e0152455dd", "2027-01-02T14:07:23.86Z"},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			etcd := storedSite(t, file)
			mark, err := time.Parse(time.RFC3339, stored.mark)
			check(t, err)
			host := etcd.host("1-2")
			setClock(host, mark.Add(-2*time.Minute))
			awaitRefusal(t, launch(t, host), api.NoSlot, "1 reserved", "1 held")

			setClock(host, mark)
			if made := decode(t, host.AwaitID()); made.Slot != (api.Slot{Worker: 1}) || !made.Time().After(mark) {
				t.Errorf("the first ID is %+v", made)
			}
			if cluster := etcd.snapshot().Cluster; cluster.ID != stored.id || cluster.Format != record.Format || cluster.Era.Frozen != nil {
				t.Errorf("the cluster is %+v", cluster)
			}
			host.Stop()
			expectStoredNumbers(t, etcd)
		})
	}
}

func TestExportOfTheFirstFormatImportsWhole(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("testdata/export1.jsonl")
	check(t, err)
	etcd := settledSite(t, 1)
	done, err := exportfile.Import(t.Context(), etcd.host("4").Start().Client(), bytes.NewReader(file), func(int) {})
	if check(t, err); done.Marks != 2 || done.Holds != 2 || len(done.Problems) > 0 {
		t.Errorf("the import says %+v", done)
	}
	expectStoredNumbers(t, etcd)
}
