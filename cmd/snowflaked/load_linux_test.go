package main_test

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/api/resp"
)

// load is a closed loop of clients on one thread, which leaves the other cores to the server.
type load struct {
	socket       string
	port         int // on loopback, in place of socket
	conns, depth int
	request      string
	replyLines   int
	greeting     string // sent first; its reply is skipped
}

type measured struct {
	perSecond float64
	p99       time.Duration
}

type loadConn struct {
	fd, linesDue int
	sentAt       time.Time
}

func (l load) run(b *testing.B, length time.Duration) measured {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	check := func(n int, err error) int {
		if err != nil {
			b.Fatal(err)
		}
		return n
	}
	pipeline, buffer := bytes.Repeat(resp.AppendRequest(nil, strings.Fields(l.request)...), l.depth), make([]byte, 1<<20)
	poller, conns := check(unix.EpollCreate1(unix.EPOLL_CLOEXEC)), make([]loadConn, l.conns)
	defer unix.Close(poller)
	family, address := unix.AF_UNIX, unix.Sockaddr(&unix.SockaddrUnix{Name: l.socket})
	if l.port != 0 {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: l.port}
	}
	for n := range conns {
		fd := check(unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		defer unix.Close(fd)
		must(b, unix.Connect(fd, address))
		if conns[n].fd = fd; l.greeting != "" {
			check(unix.Write(fd, []byte(l.greeting+"\r\n")))
			check(unix.Read(fd, buffer))
		}
		must(b, unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(n)}))
	}
	start, trips, events := time.Now(), make([]time.Duration, 0, 1<<18), make([]unix.EpollEvent, l.conns)
	ask := func(conn *loadConn, now time.Time) {
		conn.linesDue, conn.sentAt = l.depth*l.replyLines, now
		check(unix.Write(conn.fd, pipeline))
	}
	for n := range conns {
		ask(&conns[n], start)
	}
	for now := start; now.Sub(start) < length; {
		ready, _ := unix.EpollWait(poller, events, -1) // interrupted at worst
		for _, event := range events[:max(ready, 0)] {
			conn := &conns[event.Fd]
			replies := buffer[:check(unix.Read(conn.fd, buffer))]
			if len(replies) == 0 || bytes.IndexByte(replies, '-') >= 0 { // no good reply here has a minus
				b.Fatalf("%s: %.200q", l.request, replies)
			}
			if conn.linesDue -= bytes.Count(replies, []byte{'\n'}); conn.linesDue == 0 {
				now = time.Now()
				trips = append(trips, now.Sub(conn.sentAt))
				ask(conn, now)
			}
		}
	}
	rate := float64(len(trips)*l.depth) / time.Since(start).Seconds()
	slices.Sort(trips)
	return measured{perSecond: rate, p99: trips[(len(trips)-1)*99/100]}
}

// compare measures both sides in turn, once for each iteration, and reports the medians.
func compare(b *testing.B, ours, peer func() float64) {
	var rates, peerRates, ratios []float64
	for b.Loop() {
		rate, peerRate := ours(), peer()
		rates, peerRates, ratios = append(rates, rate), append(peerRates, peerRate), append(ratios, rate/peerRate)
	}
	reportMedian(b, rates, "ours/s")
	reportMedian(b, peerRates, "peer/s")
	reportMedian(b, ratios, "ratio")
}

func repeat(b *testing.B, unit string, measure func() float64) {
	var values []float64
	for b.Loop() {
		values = append(values, measure())
	}
	reportMedian(b, values, unit)
}

func reportMedian(b *testing.B, values []float64, unit string) {
	slices.Sort(values)
	b.ReportMetric(values[len(values)/2], unit)
	b.ReportMetric(0, "ns/op")
}
