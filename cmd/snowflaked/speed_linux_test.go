package main_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bwmarrin/snowflake"
	"github.com/redis/go-redis/v9"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

// An iteration is one trial, of this length on the socket, so -benchtime=15x gives medians of 15.
const trial = 300 * time.Millisecond

func serving(b *testing.B, flags string) *user {
	u := newUser(b)
	u.serve("--standalone " + flags)
	return u
}

func startRedis(b *testing.B, flags ...string) string {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		b.Skip("needs redis-server")
	}
	u := newUser(b)
	socket := filepath.Join(u.home, "redis.sock")
	u.spawn(program, append([]string{"--port", "0", "--unixsocket", socket, "--save", "", "--dir", u.home}, flags...)...)
	daemontest.Eventually(b, "Redis", func() error {
		_, err := os.Stat(socket)
		return err
	})
	return socket
}

// besideIncr compares a load with INCR on another server.
func besideIncr(b *testing.B, ours load, peerSocket string, shapes ...[2]int) {
	for _, shape := range shapes {
		ours.conns, ours.depth = shape[0], shape[1]
		peer := load{socket: peerSocket, conns: shape[0], depth: shape[1], request: "INCR k", replyLines: 1}
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			compare(b, func() float64 { return ours.run(b, trial).perSecond }, func() float64 { return peer.run(b, trial).perSecond })
		})
	}
}

func BenchmarkNextIDBesideRedis(b *testing.B) {
	ours, peer := load{socket: serving(b, "--slots 4").socket, request: "NEXTID", replyLines: 2}, startRedis(b)
	besideIncr(b, ours, peer, [2]int{1, 1}, [2]int{8, 1}, [2]int{50, 1}, [2]int{50, 16}, [2]int{4, 256})
	ours.greeting = "HELLO 3"
	b.Run("RESP3", func(b *testing.B) { besideIncr(b, ours, peer, [2]int{50, 16}) })
}

func BenchmarkIncrBesideDurableRedis(b *testing.B) {
	besideIncr(b, load{socket: serving(b, "").socket, request: "INCR k", replyLines: 1},
		startRedis(b, "--appendonly", "yes", "--appendfsync", "always"), [2]int{1, 1}, [2]int{8, 1}, [2]int{50, 1}, [2]int{50, 16})
}

func BenchmarkIncrBesideTheRelease(b *testing.B) {
	ours, released := serving(b, ""), newUser(b)
	released.spawn(daemontest.ReleasedBinary(b), "serve", "--standalone")
	released.awaitID()
	besideIncr(b, load{socket: ours.socket, request: "INCR k", replyLines: 1}, released.socket, [2]int{1, 1}, [2]int{50, 1}, [2]int{50, 16})
}

func BenchmarkNextSeqBesideRedis(b *testing.B) {
	besideIncr(b, load{socket: serving(b, "").socket, request: "NEXTSEQ k", replyLines: 1}, startRedis(b), [2]int{50, 1}, [2]int{50, 16}, [2]int{4, 256})
}

// The peer here is the layout's own limit.
func BenchmarkBatchesBesideTheLimit(b *testing.B) {
	for _, flags := range []string{"--slots 1", "--slots 4", "--layout magic --slots 4", "--layout sonyflake", "--layout js53"} {
		b.Run(flags, func(b *testing.B) {
			u := serving(b, flags)
			status := u.status()
			batch := status.Layout.PerTick()
			compare(b, func() float64 {
				return float64(batch) * load{socket: u.socket, conns: 4, depth: 1, request: fmt.Sprint("NEXTID ", batch), replyLines: 2*batch + 1}.run(b, trial).perSecond
			}, func() float64 { return float64(batch*len(status.Slots)) / status.Layout.Tick().Seconds() })
		})
	}
}

func BenchmarkOneIDDuringAFlood(b *testing.B) {
	for _, flags := range []string{"--slots 1", "--slots 4"} {
		b.Run(flags, func(b *testing.B) {
			u := serving(b, flags)
			repeat(b, "p99-µs", func() float64 {
				var flood sync.WaitGroup
				defer flood.Wait()
				flood.Go(func() {
					load{socket: u.socket, conns: 4, depth: 1, request: "NEXTID 100000", replyLines: 200_001}.run(b, time.Second)
				})
				return float64(load{socket: u.socket, conns: 1, depth: 1, request: "NEXTID", replyLines: 2}.run(b, time.Second).p99.Microseconds())
			})
		})
	}
}

// callRate calls call from several goroutines for a second, and returns the calls a second.
func callRate(b *testing.B, goroutines int, call func() error) func() float64 {
	return func() float64 {
		var callers sync.WaitGroup
		var total atomic.Int64
		var over atomic.Bool
		start := time.Now()
		time.AfterFunc(time.Second, func() { over.Store(true) })
		for range goroutines {
			callers.Go(func() {
				var calls int64
				for ; !over.Load(); calls++ {
					if err := call(); err != nil {
						b.Error(err)
						return
					}
				}
				total.Add(calls)
			})
		}
		callers.Wait()
		return float64(total.Load()) / time.Since(start).Seconds()
	}
}

func nextOf(b *testing.B, options client.Options) func() error {
	c := client.New(options)
	b.Cleanup(func() { _ = c.Close() })
	return func() error {
		_, err := c.Next(context.Background())
		return err
	}
}

func BenchmarkGoClientBesideGoRedis(b *testing.B) {
	next := nextOf(b, client.Options{Socket: serving(b, "").socket})
	peer := redis.NewClient(&redis.Options{Network: "unix", Addr: startRedis(b), PoolSize: 64})
	defer peer.Close()
	for _, goroutines := range []int{1, 64} {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			compare(b, callRate(b, goroutines, next), callRate(b, goroutines, func() error { return peer.Incr(context.Background(), "k").Err() }))
		})
	}
}

func BenchmarkMaxAgeBesideALibrary(b *testing.B) {
	library, err := snowflake.NewNode(1)
	must(b, err)
	for _, shape := range [][2]int{{1, 1}, {4, 1}, {4, 64}} {
		b.Run(fmt.Sprintf("slots=%d/goroutines=%d", shape[0], shape[1]), func(b *testing.B) {
			next := nextOf(b, client.Options{Socket: serving(b, fmt.Sprint("--slots ", shape[0])).socket, MaxAge: 5 * time.Millisecond})
			compare(b, callRate(b, shape[1], next), callRate(b, shape[1], func() error {
				library.Generate()
				return nil
			}))
		})
	}
}

func BenchmarkHTTP(b *testing.B) {
	socket := filepath.Join(filepath.Dir(serving(b, "").socket), "http.sock")
	web := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 50, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	defer web.CloseIdleConnections()
	for _, c := range []struct {
		path  string
		conns int
	}{{"id", 1}, {"id", 50}, {"ids?n=100000", 2}} {
		b.Run(fmt.Sprintf("%s/conns=%d", c.path, c.conns), func(b *testing.B) {
			repeat(b, "requests/s", callRate(b, c.conns, func() error {
				response, err := web.Get("http://localhost/v1/" + c.path)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK {
					return fmt.Errorf("status %s", response.Status)
				}
				return err
			}))
		})
	}
}

func millisecondsOf(work func()) func() float64 {
	return func() float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds() * 1000
	}
}

func BenchmarkCommandLine(b *testing.B) {
	u, etcd := serving(b, ""), etcdtest.Start(b, 1)
	million := filepath.Join(u.home, "ids")
	must(b, os.WriteFile(million, []byte(u.run("next -n 1000000").prints(0).stdout), 0o600))
	fillWithHosts(b, etcd.Registry())
	for name, args := range map[string]string{
		"next": "next", "next 10M": "next -n 10000000", "decode one": "decode 1050118621198921728", "decode 1M": "decode", "decode 1M as JSON": "decode --json",
		"status": "status", "counter incr": "counter incr k", "slots of 1024": "slots --etcd " + etcd.URLs()[0],
	} {
		b.Run(name, func(b *testing.B) {
			repeat(b, "ms", millisecondsOf(func() {
				input, err := os.Open(million)
				must(b, err)
				defer input.Close()
				command := exec.Command(binary, strings.Fields(args)...)
				command.Env, command.Stdin = u.env, input
				must(b, command.Run())
			}))
		})
	}
}

func fillWithHosts(b *testing.B, cluster *registry.Registry) {
	must(b, cluster.CreateCluster(b.Context(), "full", api.DefaultLayout(), time.Second))
	snapshot, err := cluster.ListSlots(b.Context())
	must(b, err)
	views, err := snapshot.Select(nil, nil)
	must(b, err)
	lease, err := cluster.Grant(b.Context(), time.Hour)
	must(b, err)
	for _, view := range views {
		host, now := "host-"+view.Slot.String(), time.Now()
		_, err := cluster.WriteSlot(b.Context(), record.SlotWrite{
			Cluster: snapshot.Cluster, Seen: view, Lease: lease, Holder: &record.Holder{Host: host, PID: 1, Version: "1.0.0", Since: now},
			Mark: record.Mark{Until: now.Add(time.Hour), Token: strings.Repeat("0", 32), Host: host, Clock: now},
		})
		must(b, err)
	}
}

// timeFirstID starts a standalone daemon, and returns the milliseconds until it gives an ID.
func timeFirstID(b *testing.B, u *user, endWith syscall.Signal) float64 {
	probe := nextOf(b, client.Options{Socket: u.socket, Patience: -1})
	start, running := time.Now(), u.spawn(binary, "serve", "--standalone")
	defer running.end(endWith)
	for probe() != nil && time.Since(start) < time.Minute {
		time.Sleep(time.Millisecond)
	}
	return time.Since(start).Seconds() * 1000
}

func BenchmarkStartToFirstID(b *testing.B) {
	repeat(b, "ms", func() float64 { return timeFirstID(b, newUser(b), syscall.SIGTERM) })
}

func BenchmarkRestartWithAMillionCounters(b *testing.B) {
	u := newUser(b)
	filling := u.serve("--standalone")
	for part := range 10 {
		var lines strings.Builder
		for n := range 100_000 {
			fmt.Fprintf(&lines, `{"type":"counter","name":"user:%d:%d","value":"1"}`+"\n", part, n)
		}
		u.typing(lines.String()).run("import").prints(0, "100000 counter")
	}
	filling.end(syscall.SIGTERM)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		b.Run(signal.String(), func(b *testing.B) {
			repeat(b, "ms", func() float64 { return timeFirstID(b, u, signal) })
		})
	}
}

func (p process) cpuTime(b *testing.B) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
	must(b, err)
	for _, thread := range threads {
		text, err := os.ReadFile(thread)
		must(b, err)
		running, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
		must(b, err)
		total += time.Duration(running)
	}
	return total
}

func BenchmarkIdle(b *testing.B) {
	const window = 60 * time.Second
	modes := map[string]string{"external": "--etcd " + etcdtest.Start(b, 1).URLs()[0], "standalone": "--standalone"}
	daemons := map[string]process{}
	for name, flags := range modes {
		u := newUser(b)
		daemons[name] = u.serve(flags)
		load{socket: u.socket, conns: 50, depth: 16, request: "NEXTID", replyLines: 2}.run(b, time.Second)
	}
	for b.Loop() {
		before := map[string]time.Duration{}
		for name, running := range daemons {
			before[name] = running.cpuTime(b)
		}
		time.Sleep(window)
		for name, running := range daemons {
			b.ReportMetric(100*(running.cpuTime(b)-before[name]).Seconds()/window.Seconds(), name+"-%core")
			b.ReportMetric(running.peakMB(b), name+"-peak-MB")
		}
	}
}
