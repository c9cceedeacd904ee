package main_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

// backedUpFleet is daemons with default settings, each of which keeps a backup.
type backedUpFleet struct {
	b       *testing.B
	etcd    *etcdtest.Cluster
	hosts   []*user
	daemons []process
}

func startBackedUpFleet(b *testing.B, hosts, names int) *backedUpFleet {
	f := &backedUpFleet{b: b, etcd: etcdtest.Start(b, 1)}
	direct := newUser(b).with("SNOWFLAKED_ETCD=" + f.etcd.URLs()[0])
	founder := direct.serve("--lease-ttl 1s --no-backup") // its short lease spares the others the wait of a new cluster
	var file strings.Builder
	for n := range names {
		fmt.Fprintf(&file, `{"type":"counter","name":"key:%012d","value":7}`+"\n", n)
		if n == names-1 || file.Len() > 5<<20 { // a command is given a minute
			direct.typing(file.String()).run("import").prints(0)
			file.Reset()
		}
	}
	founder.end(syscall.SIGTERM)
	for range hosts {
		u := newUser(b)
		f.hosts, f.daemons = append(f.hosts, u), append(f.daemons, u.serve("--etcd "+f.etcd.URLs()[0]))
		u.awaitOutput("counter incr orders", "\n")
	}
	f.awaitBackups()
	return f
}

// awaitBackups returns once every host's backup has all that was written before.
func (f *backedUpFleet) awaitBackups() {
	store, since := f.etcd.Registry(), time.Now()
	daemontest.Eventually(f.b, "the backups", func() error {
		f.hosts[0].run("counter incr orders")
		time.Sleep(time.Second / 2)
		cluster, err := store.ReadCluster(f.b.Context())
		if behind := func(b record.Backup) bool { return b.At.Before(since) }; len(cluster.Backups) < len(f.hosts) || slices.ContainsFunc(cluster.Backups, behind) {
			return fmt.Errorf("there are %+v (%w)", cluster.Backups, err)
		}
		return nil
	})
}

func (f *backedUpFleet) backupBytes() float64 {
	info, err := os.Stat(filepath.Join(f.hosts[0].status().StateDir, "backup"))
	must(f.b, err)
	return float64(info.Size())
}

// BenchmarkRefill times from the return of an empty etcd to the first increment. The memory is the most that any daemon has ever had.
func BenchmarkRefill(b *testing.B) {
	for _, names := range []int{100, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("names=", names), func(b *testing.B) {
			fleet := startBackedUpFleet(b, 3, names)
			conn, last := daemontest.Dial(b, fleet.hosts[0].socket), fmt.Sprintf("key:%012d", names-1)
			for want := int64(8); b.Loop(); want++ {
				fleet.etcd.Wipe()
				start, reply := time.Now(), conn.Do("INCR", last)
				for ; errors.Is(reply.Err(), api.Frozen) || errors.Is(reply.Err(), api.Unavailable); reply = conn.Do("INCR", last) {
					time.Sleep(50 * time.Millisecond)
				}
				b.ReportMetric(time.Since(start).Seconds(), "s-to-serve")
				if reply.Int != want {
					b.Fatalf("INCR gives %s, want %d", daemontest.Show(reply), want)
				}
				fleet.awaitBackups()
			}
			var peak float64
			for _, daemon := range fleet.daemons {
				peak = max(peak, daemon.peakMB(b))
			}
			b.ReportMetric(peak, "peak-MB")
			b.ReportMetric(fleet.backupBytes()/1e6, "backup-MB")
		})
	}
}

// BenchmarkBackupSize keeps incrementing the same names, and gives the file's largest size in each minute.
func BenchmarkBackupSize(b *testing.B) {
	const names = 1000
	fleet := startBackedUpFleet(b, 1, names)
	first := fleet.backupBytes()
	rate := namesRate(b, fleet.hosts[0], names, 1)
	var writes float64
	for minute := 1; b.Loop(); minute++ {
		var largest float64
		for start := time.Now(); time.Since(start) < time.Minute; largest = max(largest, fleet.backupBytes()) {
			writes += rate() // it runs for a second
		}
		b.ReportMetric(largest/1e6, fmt.Sprint("MB-in-minute-", minute))
	}
	b.ReportMetric(first/1e6, "MB-at-first")
	b.ReportMetric(writes, "increments")
}
