package main_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

// workerRate runs each worker in a loop for a second, and returns the calls a second of them all. Any refusal fails it.
func workerRate(b *testing.B, workers int, call func(worker int) error) func() float64 {
	return func() float64 {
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
		must(b, group.Wait())
		return float64(calls.Load()) / time.Since(start).Seconds()
	}
}

// increment sends the increments in one write, and reads the replies.
func increment(conn *daemontest.Conn, names ...string) error {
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

func etcdAt(b *testing.B, roundTrip time.Duration) *etcdtest.Link {
	link := etcdtest.Start(b, 1).Members[0].Link()
	link.SetRoundTrip(roundTrip)
	return link
}

// benchFleet starts daemons with default settings in a cluster of their own.
func benchFleet(b *testing.B, program, url string, count int) (hosts []*user) {
	args := []string{"serve", "--etcd", url, "--etcd-prefix", fmt.Sprint("/", time.Now().UnixNano())}
	founder := newUser(b) // its short lease spares the others the wait of a new cluster
	founding := founder.spawn(program, append(args, "--lease-ttl", "1s")...)
	founder.awaitID()
	founding.end(syscall.SIGTERM)
	for range count {
		u := newUser(b)
		u.spawn(program, args...)
		u.awaitID()
		hosts = append(hosts, u)
	}
	return hosts
}

// fleetRate gives each host one connection, on which it increments the counter that name gives it.
func fleetRate(b *testing.B, hosts []*user, name func(host int) string) func() float64 {
	var conns []*daemontest.Conn
	for n, u := range hosts {
		conns = append(conns, daemontest.Dial(b, u.socket))
		must(b, increment(conns[n], name(n)))
	}
	return workerRate(b, len(hosts), func(n int) error { return increment(conns[n], name(n)) })
}

func oneName(int) string       { return "shared" }
func nameEach(host int) string { return fmt.Sprint("own", host) }

func BenchmarkClusterSharedBesideACounterEach(b *testing.B) {
	for _, count := range []int{3, 10, 30, 200} {
		b.Run(fmt.Sprint("hosts=", count), func(b *testing.B) {
			hosts := benchFleet(b, binary, etcdAt(b, 4*time.Millisecond).URL(), count)
			compare(b, fleetRate(b, hosts, oneName), fleetRate(b, hosts, nameEach))
		})
	}
}

func BenchmarkClusterCounterEachBesideTheRelease(b *testing.B) {
	released, url := daemontest.ReleasedBinary(b), etcdAt(b, 4*time.Millisecond).URL()
	ours, theirs := benchFleet(b, binary, url, 30), benchFleet(b, released, url, 30)
	for _, count := range []int{3, 10, 30} {
		b.Run(fmt.Sprint("hosts=", count), func(b *testing.B) {
			compare(b, fleetRate(b, ours[:count], nameEach), fleetRate(b, theirs[:count], nameEach))
		})
	}
}

func BenchmarkClusterSharedBesideEtcdsSTM(b *testing.B) {
	const count = 30
	url := etcdAt(b, 4*time.Millisecond).URL()
	var clients []*clientv3.Client
	for range count {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
		must(b, err)
		b.Cleanup(func() { _ = client.Close() })
		clients = append(clients, client)
	}
	compare(b, fleetRate(b, benchFleet(b, binary, url, count), oneName), workerRate(b, count, func(n int) error {
		_, err := concurrency.NewSTM(clients[n], func(stm concurrency.STM) error {
			value, _ := strconv.Atoi(stm.Get("stm")) // 0 at first
			stm.Put("stm", strconv.Itoa(value+1))
			return nil
		})
		return err
	}))
}

// namesRate has 50 connections to one host go round some counters, which it creates first.
func namesRate(b *testing.B, host *user, names, depth int) func() float64 {
	var conns []*daemontest.Conn
	for range 50 {
		conns = append(conns, daemontest.Dial(b, host.socket))
	}
	var next atomic.Int64
	pipelines := workerRate(b, len(conns), func(n int) error {
		some := make([]string, depth)
		for i := range some {
			some[i] = fmt.Sprintf("key:%012d", next.Add(1)%int64(names))
		}
		return increment(conns[n], some...)
	})
	for next.Load() < int64(names) {
		pipelines()
	}
	return func() float64 { return float64(depth) * pipelines() }
}

func BenchmarkClusterOneHostBesideTheRelease(b *testing.B) {
	released := daemontest.ReleasedBinary(b)
	for _, shape := range [][2]int{{1, 1}, {100_000, 1}, {100_000, 16}} {
		b.Run(fmt.Sprintf("names=%d/50x%d", shape[0], shape[1]), func(b *testing.B) {
			link := etcdAt(b, 0)
			ours := namesRate(b, benchFleet(b, binary, link.URL(), 1)[0], shape[0], shape[1])
			theirs := namesRate(b, benchFleet(b, released, link.URL(), 1)[0], shape[0], shape[1])
			for _, roundTrip := range []time.Duration{0, 20 * time.Millisecond} {
				link.SetRoundTrip(roundTrip)
				b.Run(roundTrip.String(), func(b *testing.B) { compare(b, ours, theirs) })
			}
		})
	}
}

func BenchmarkClusterCommandsOnAHundredThousandCounters(b *testing.B) {
	var file strings.Builder
	expires := time.Now().Add(24 * time.Hour).Format(time.RFC3339)
	for n := range 100_000 {
		fmt.Fprintf(&file, `{"type":"counter","name":"user:%d","value":"%[1]d","expires":%q}`+"\n", n, expires)
	}
	for b.Loop() {
		u := benchFleet(b, binary, etcdtest.Start(b, 1).URLs()[0], 1)[0].typing(file.String())
		for _, command := range []string{"import", "export", "counter list", "freeze", "thaw --skip 1000"} {
			b.ReportMetric(millisecondsOf(func() { u.run(command).prints(0) })(), strings.Fields(command)[0]+"-ms")
		}
	}
}
