package main_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"snowflaked/daemon/daemontest"
)

const benchPassword = "a-password"

// servingTCP starts a daemon whose default user may do everything, after logging in.
func servingTCP(b *testing.B, flags string) (u *user, address string) {
	u = newUser(b)
	path := filepath.Join(u.home, "users.acl")
	must(b, os.WriteFile(path, []byte("user default on nopass ~* +@all\nuser bench on >"+benchPassword+" ~k +nextid +incr\n"), 0o600))
	return u, u.serve("--standalone --slots 4 --listen 127.0.0.1:0 --users-file " + path + " " + flags).log.TCPAddress(b)
}

// startRedisOnTCP returns the address of a Redis with the same user. portFlag is --port or --tls-port.
func startRedisOnTCP(b *testing.B, portFlag string, flags ...string) netip.AddrPort {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	address := netip.MustParseAddrPort(probe.Addr().String())
	must(b, probe.Close())
	startRedis(b, append(flags, "--bind", "127.0.0.1", portFlag, strconv.Itoa(int(address.Port())), "--user", "bench", "on", ">"+benchPassword, "~k", "+incr")...)
	return address
}

func BenchmarkTCPBesideRedis(b *testing.B) {
	_, address := servingTCP(b, "")
	const login = "AUTH bench " + benchPassword
	ours := load{port: int(netip.MustParseAddrPort(address).Port()), greeting: login, request: "NEXTID", replyLines: 2}
	peer := load{port: int(startRedisOnTCP(b, "--port").Port()), greeting: login, request: "INCR k", replyLines: 1}
	for _, shape := range [][2]int{{1, 1}, {50, 1}, {50, 16}} {
		ours.conns, ours.depth, peer.conns, peer.depth = shape[0], shape[1], shape[0], shape[1]
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			compare(b, func() float64 { return ours.run(b, trial).perSecond }, func() float64 { return peer.run(b, trial).perSecond })
		})
	}
}

// The peer here is a daemon without a users file.
func BenchmarkUsersBesideNone(b *testing.B) {
	u, _ := servingTCP(b, "")
	ours := load{socket: u.socket, greeting: "AUTH bench " + benchPassword, conns: 50, depth: 1, request: "NEXTID", replyLines: 2}
	peer := ours
	peer.socket, peer.greeting = serving(b, "--slots 4").socket, ""
	compare(b, func() float64 { return ours.run(b, trial).perSecond }, func() float64 { return peer.run(b, trial).perSecond })
}

func BenchmarkTLSBesideRedis(b *testing.B) {
	certFile, keyFile := filepath.Join(b.TempDir(), "cert.pem"), filepath.Join(b.TempDir(), "key.pem")
	trust := daemontest.WriteCertificate(b, certFile, keyFile)
	_, ours := servingTCP(b, "--listen-cert "+certFile+" --listen-key "+keyFile)
	peer := startRedisOnTCP(b, "--tls-port", "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-auth-clients", "no").String()
	for _, callers := range []int{1, 50} {
		b.Run(strconv.Itoa(callers), func(b *testing.B) {
			ourClient, peerClient := tlsClient(b, ours, trust, callers), tlsClient(b, peer, trust, callers)
			compare(b,
				callRate(b, callers, func() error { return ourClient.Do(b.Context(), "NEXTID").Err() }),
				callRate(b, callers, func() error { return peerClient.Incr(b.Context(), "k").Err() }))
		})
	}
}

func tlsClient(b *testing.B, address string, trust *tls.Config, conns int) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: address, TLSConfig: trust, Username: "bench", Password: benchPassword, PoolSize: conns})
	b.Cleanup(func() { _ = client.Close() })
	return client
}

func BenchmarkHTTPCountersAndSequences(b *testing.B) {
	const callers = 8
	socket := filepath.Join(filepath.Dir(serving(b, "").socket), "http.sock")
	transport := &http.Transport{MaxIdleConnsPerHost: callers, DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport}
	for _, route := range [][2]string{{"incr", "counters/k/incr"}, {"next", "sequences/k/next"}, {"next1000", "sequences/k/next?n=1000"}} {
		b.Run(route[0], func(b *testing.B) {
			repeat(b, "requests/s", callRate(b, callers, func() error {
				response, err := client.Post("http://localhost/v1/"+route[1], "", nil)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				if response.StatusCode != http.StatusOK {
					return fmt.Errorf("status %d", response.StatusCode)
				}
				_, err = io.Copy(io.Discard, response.Body)
				return err
			}))
		})
	}
}
