package clustertest

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
)

// increment spreads b.N increments over 50 connections, each with one request in flight. Any refusal fails it.
func increment(b *testing.B, hosts []*daemontest.Host, key func() string) {
	var conns []*daemontest.Conn
	for n := range 50 {
		conns = append(conns, hosts[n%len(hosts)].Dial())
	}
	var sent atomic.Int64
	var group errgroup.Group
	b.ResetTimer()
	for _, conn := range conns {
		group.Go(func() error {
			for sent.Add(1) <= int64(b.N) {
				if _, err := conn.Write(resp.AppendRequest(nil, "INCR", key())); err != nil {
					return err
				}
				if reply, err := resp.ReadReply(conn.In); err != nil {
					return err
				} else if reply.Err() != nil {
					return reply.Err()
				}
			}
			return nil
		})
	}
	check(b, group.Wait())
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "increments/s")
}

func oneKey() string { return "hot" }

func BenchmarkIncrOneDaemonOneKey(b *testing.B) { increment(b, durableSite(b).startHosts(1), oneKey) }

func BenchmarkIncrThreeDaemonsOneKey(b *testing.B) {
	increment(b, durableSite(b).startHosts(3), oneKey)
}

// The keys exist beforehand, and are chosen at random.
func BenchmarkIncrHundredThousandKeys(b *testing.B) {
	const keys, pipelined = 100_000, 1000
	name := func(n int) string { return fmt.Sprintf("key:%012d", n) }
	hosts := durableSite(b).startHosts(1)
	conn := hosts[0].Dial()
	for first := 0; first < keys; first += pipelined {
		var requests []byte
		for n := range pipelined {
			requests = resp.AppendRequest(requests, "INCR", name(first+n))
		}
		conn.Send(string(requests))
		for range pipelined {
			check(b, conn.Reply().Err())
		}
	}
	increment(b, hosts, func() string { return name(rand.IntN(keys)) })
}

func BenchmarkIncrEtcdTwentyMillisecondsAway(b *testing.B) {
	host, link := durableSite(b).linkedHost("")
	link.SetRoundTrip(20 * time.Millisecond)
	increment(b, []*daemontest.Host{host.Start()}, oneKey)
}
