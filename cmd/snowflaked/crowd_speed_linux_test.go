package main_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
)

// crowdDaemon listens on TCP. Its user has 50 patterns, of which the last covers the names in use.
func crowdDaemon(b *testing.B, withTLS bool) (*user, process, *tls.Config) {
	u, line := newUser(b), "user default on nopass +nextid +nextruns\nuser app on >secret +@all"
	for n := range 50 {
		line += fmt.Sprintf(" ~team%d:*", n)
	}
	flags := "--standalone --listen 127.0.0.1:0 --users-file " + u.writeFile("users.acl", line)
	var trust *tls.Config
	if withTLS {
		certFile, keyFile := filepath.Join(u.home, "cert.pem"), filepath.Join(u.home, "key.pem")
		trust = daemontest.WriteCertificate(b, certFile, keyFile)
		flags += " --listen-cert " + certFile + " --listen-key " + keyFile
	}
	return u, u.serve(flags), trust
}

// reportLoneID times a client of the Unix socket that asks for an ID every 2 ms.
func reportLoneID(b *testing.B, u *user, daemon process) {
	conn := daemontest.Dial(b, u.socket)
	var waits []time.Duration
	for b.Loop() {
		time.Sleep(2 * time.Millisecond)
		sent := time.Now()
		if reply := conn.Do("NEXTID"); reply.Kind != '$' {
			b.Fatal(reply.Text)
		}
		waits = append(waits, time.Since(sent))
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(waits[len(waits)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(waits[len(waits)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(daemon.peakMB(b), "peak-MB")
}

// keepSending sends a batch again whenever the last is answered, until the connection is closed.
func keepSending(conn *daemontest.Conn, batch string) {
	const marker = "NOPROTO" // the one reply that needs no login and that no other request gets
	room, request := make([]byte, 64<<10), []byte(batch+"HELLO 0\n")
	for {
		_, err := conn.Write(request)
		for tail := 0; err == nil; {
			var n int
			n, err = conn.Read(room[tail:])
			if n += tail; bytes.Contains(room[max(n-100, 0):n], []byte(marker)) {
				break
			}
			tail = copy(room, room[max(n-len(marker), 0):n])
		}
		if err != nil {
			return
		}
	}
}

// Use -benchtime 500x. TCP closes a connection that has not logged in after 10 s.
func BenchmarkOneIDBesideACrowd(b *testing.B) {
	const login = "AUTH app secret\n"
	for _, crowd := range []struct{ name, batch string }{
		{"nobody", ""},
		{"wrong passwords", strings.Repeat("AUTH app wrong\n", 1000)},
		{"INCR without a login", strings.Repeat("INCR a\n", 1000)},
		{"short pipelines of those", strings.Repeat("INCR a\n", 10)},
		{"STATUS without a login", strings.Repeat("STATUS\n", 1000)},
		{"STATUS", login + strings.Repeat("STATUS\n", 1000)},
		{"MGET with 50 patterns", login + strings.Repeat("MGET"+strings.Repeat(" team49:a", 100)+"\n", 10)},
		{"CLIENT LIST", login + strings.Repeat("CLIENT LIST\n", 10)},
	} {
		b.Run(crowd.name, func(b *testing.B) {
			var senders sync.WaitGroup
			b.Cleanup(senders.Wait)
			u, daemon, _ := crowdDaemon(b, false)
			for n := 0; n < 200 && crowd.batch != ""; n++ {
				conn := daemontest.DialTCP(b, daemon.log.TCPAddress(b), nil)
				senders.Go(func() { keepSending(conn, crowd.batch) })
			}
			reportLoneID(b, u, daemon)
		})
	}
	b.Run("TLS handshakes", func(b *testing.B) {
		var senders sync.WaitGroup
		b.Cleanup(senders.Wait)
		u, daemon, trust := crowdDaemon(b, true)
		address, hello := daemon.log.TCPAddress(b), make([]byte, 16<<10)
		near, far := net.Pipe()
		go func() { _ = tls.Client(near, trust).Handshake() }()
		size, err := far.Read(hello)
		must(b, err)
		must(b, far.Close())
		for range 200 {
			senders.Go(func() { // the same greeting each time, so that only the daemon computes
				for conn, err := net.Dial("tcp", address); err == nil; conn, err = net.Dial("tcp", address) {
					_, _ = conn.Write(hello[:size])
					_, _ = io.CopyN(io.Discard, conn, 1)
					_ = conn.Close()
				}
			})
		}
		reportLoneID(b, u, daemon)
	})
	b.Run("9000 TLS connections after 60 kB each", func(b *testing.B) {
		u, daemon, trust := crowdDaemon(b, true)
		address, message := daemon.log.TCPAddress(b), login+"ECHO "+strings.Repeat("x", 60_000)+"\n"
		for range 9000 {
			conn := daemontest.DialTCP(b, address, trust)
			if conn.Send(message); conn.Reply().Text != "OK" || len(conn.Reply().Text) != 60_000 {
				b.Fatal("a wrong reply")
			}
		}
		reportLoneID(b, u, daemon)
	})
	b.Run("9000 TLS connections, then 60 kB each", func(b *testing.B) {
		u, daemon, trust := crowdDaemon(b, true)
		address, message := daemon.log.TCPAddress(b), "ECHO "+strings.Repeat("x", 60_000)+"\n"
		conns := make([]*daemontest.Conn, 9000)
		for n := range conns {
			conns[n] = daemontest.DialTCP(b, address, trust)
			conns[n].Do("AUTH", "app", "secret")
		}
		for _, conn := range conns {
			if conn.Send(message); len(conn.Reply().Text) != 60_000 {
				b.Fatal("a wrong reply")
			}
		}
		reportLoneID(b, u, daemon)
	})
}
