package clustertest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"snowflaked/api/resp"
	"snowflaked/daemon"
	"snowflaked/daemon/daemontest"
	"snowflaked/daemon/exportfile"
)

// rate runs each worker in a loop for a second, and returns how many calls a second they made together.
func rate(b *testing.B, workers int, call func(worker int) error) float64 {
	var calls atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for worker := range workers {
		group.Go(func() error {
			for ; time.Since(start) < time.Second; calls.Add(1) {
				if err := call(worker); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(b, group.Wait())
	return float64(calls.Load()) / time.Since(start).Seconds()
}

// pipeline increments the names in one write, and reads the replies.
func pipeline(conn *daemontest.Conn, names ...string) error {
	var requests []byte
	for _, name := range names {
		requests = resp.AppendRequest(requests, "INCR", name)
	}
	_, err := conn.Write(requests)
	for n := 0; err == nil && n < len(names); n++ {
		var reply resp.Reply
		if reply, err = resp.ReadReply(conn.In); err == nil {
			err = reply.Err()
		}
	}
	return err
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// distantFleet returns a connection to each of some hosts, and the URL of their etcd, which is 4 ms away.
func distantFleet(b *testing.B, count int) (conns []*daemontest.Conn, url string) {
	link := durableSite(b).Members[0].Link()
	link.SetRoundTrip(4 * time.Millisecond)
	var hosts []*daemontest.Host
	for range count {
		host := daemontest.New(b, link.URL())
		host.Config.LeaseTTL = daemon.DefaultLeaseTTL
		hosts = append(hosts, launch(b, host))
	}
	for n, host := range hosts {
		host.AwaitID()
		conns = append(conns, host.Dial())
		check(b, pipeline(conns[n], "shared", fmt.Sprint("own", n)))
	}
	return conns, link.URL()
}

// Any refusal fails it.
func BenchmarkSharedBesideACounterEach(b *testing.B) {
	for _, hosts := range []int{3, 10, 30, 200} {
		b.Run(fmt.Sprint(hosts, " hosts"), func(b *testing.B) {
			conns, _ := distantFleet(b, hosts)
			var shared, own, ratios []float64
			for b.Loop() {
				shared = append(shared, rate(b, hosts, func(n int) error { return pipeline(conns[n], "shared") }))
				own = append(own, rate(b, hosts, func(n int) error { return pipeline(conns[n], fmt.Sprint("own", n)) }))
				ratios = append(ratios, shared[len(shared)-1]/own[len(own)-1])
			}
			b.ReportMetric(median(shared), "shared/s")
			b.ReportMetric(median(own), "own/s")
			b.ReportMetric(median(ratios), "ratio")
		})
	}
}

func BenchmarkSharedBesideEtcdsSTM(b *testing.B) {
	const hosts = 30
	conns, url := distantFleet(b, hosts)
	var clients []*clientv3.Client
	for range hosts {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
		check(b, err)
		b.Cleanup(func() { _ = client.Close() })
		clients = append(clients, client)
	}
	var ours, theirs []float64
	for b.Loop() {
		ours = append(ours, rate(b, hosts, func(n int) error { return pipeline(conns[n], "shared") }))
		theirs = append(theirs, rate(b, hosts, func(n int) error {
			_, err := concurrency.NewSTM(clients[n], func(stm concurrency.STM) error {
				value, _ := strconv.Atoi(stm.Get("stm")) // 0 at first
				stm.Put("stm", strconv.Itoa(value+1))
				return nil
			})
			return err
		}))
	}
	b.ReportMetric(median(ours), "increments/s")
	b.ReportMetric(median(theirs), "stm/s")
	b.ReportMetric(median(ours)/median(theirs), "ratio")
}

// One transaction in flight would allow 100 names a round trip, or 5,000 a second.
func BenchmarkManyNamesTwentyMillisecondsAway(b *testing.B) {
	const names, connections, depth = 100_000, 50, 16
	host, link := durableSite(b).linkedHost("")
	host.Start()
	var conns []*daemontest.Conn
	for range connections {
		conns = append(conns, host.Dial())
	}
	var next atomic.Int64
	incrementSome := func(n int) error {
		some := make([]string, depth)
		for i := range some {
			some[i] = fmt.Sprintf("key:%012d", next.Add(1)%names)
		}
		return pipeline(conns[n], some...)
	}
	for next.Load() < names {
		rate(b, connections, incrementSome)
	}
	link.SetRoundTrip(20 * time.Millisecond)
	var rates []float64
	for b.Loop() {
		rates = append(rates, depth*rate(b, connections, incrementSome))
	}
	b.ReportMetric(median(rates), "increments/s")
}

func BenchmarkExportAndImportHundredThousandCounters(b *testing.B) {
	var file []byte
	for n := range 100_000 {
		var err error
		file, err = exportfile.Append(file, exportfile.Record{Type: exportfile.Counter, Name: fmt.Sprint("user:", n), Value: int64(n), Expires: time.Now().Add(24 * time.Hour)})
		check(b, err)
	}
	seconds := func(unit string, work func(context.Context) error) {
		start := time.Now()
		check(b, work(b.Context()))
		b.ReportMetric(time.Since(start).Seconds(), unit)
	}
	for b.Loop() {
		client := durableSite(b).host("").Start().Client()
		for _, unit := range []string{"import-s", "repeat-s"} {
			seconds(unit, func(ctx context.Context) error {
				_, err := exportfile.Import(ctx, client, bytes.NewReader(file), func(int) {})
				return err
			})
		}
		seconds("export-s", func(ctx context.Context) error { return exportfile.Export(ctx, client, &bytes.Buffer{}, func(int) {}) })
	}
}
