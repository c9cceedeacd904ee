package daemon_test

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"snowflaked/daemon/daemontest"
)

const teams = `
user default on nopass +nextid +nextruns
user orders on >orders-secret ~orders:* +nextid +incr +get +nextseq
user billing on >billing-secret ~billing:* +@all -del
user hasty on >hasty-secret ~hasty:* +multi +exec +set
user ops on >ops-secret ~* +@all
`

// withUsers prepares a host that also listens on TCP.
func withUsers(t *testing.T, text string, etcdURLs ...string) *daemontest.Host {
	t.Helper()
	host := daemontest.New(t, etcdURLs...)
	host.Config.Sockets.UsersFile, host.Config.Sockets.Listen = filepath.Join(t.TempDir(), "users.acl"), "127.0.0.1:0"
	must(t, os.WriteFile(host.Config.Sockets.UsersFile, []byte(text), 0o600))
	return host
}

func TestUsersKeepToTheirCommandsAndNames(t *testing.T) {
	t.Parallel()
	host := withUsers(t, teams).Start()
	converse(t, host.Dial(), `
		NEXTID => "...
		INCR orders:1 => -NOPERM User default has no permissions to run the 'incr' command...
		SLOTS => -NOPERM...
		AUTH orders guess => -WRONGPASS...
		AUTH orders orders-secret => +OK
		INCRBY orders:1 1 => :1
		NEXTSEQ orders:s => :1
		NEXTSEQ billing:s => -NOPERM User orders has no permissions to access the "billing:s" key...
		INCRBY orders:1 -1 => -NOPERM...
		INCRBY orders:1 2 => -NOPERM...
		CLIENT LIST => -NOPERM...
		DBSIZE => -NOPERM...
		MULTI => -NOPERM...
		AUTH ops guess => -WRONGPASS...
		GET orders:1 => "1"
		HELLO 2 SETNAME me AUTH billing billing-secret => ["server" ...
		INCR billing:1 => :1
		NEXTSEQ billing:s => :1
		DEL billing:1 => -NOPERM...
		MGET billing:1 orders:1 => -NOPERM...
		UNLINK billing:1 orders:1 => -NOPERM...
		RENAME billing:1 orders:1 => -NOPERM...
		RENAME orders:1 billing:2 => -NOPERM...
		SEQFLOOR orders:s 1000 => -NOPERM...
		WATCH orders:1 => -NOPERM...
		MULTI => +OK
		INCR billing:1 => +QUEUED
		SET orders:1 0 => -NOPERM...
		EXEC => -EXECABORT...
		MULTI => +OK
		INCR billing:1 => +QUEUED
		SCAN 0 => +QUEUED
		EXEC => [:2 ["0" ["billing:1"]]]
		SCAN 0 MATCH orders:* => ["0" []]
		COUNTERS 0 => ["0" [["billing:1" "2" :0]]]
		SEQUENCES 0 MATCH o* => ["0" []]
		AUTH hasty hasty-secret => +OK
		WATCH hasty:1 => -NOPERM...
		MULTI => +OK
		SET hasty:1 0 => +QUEUED
		EXEC => nil
		RESET => +RESET
		GET orders:1 => -NOPERM User default...
		AUTH ops ops-secret => +OK
		MGET orders:1 billing:1 hasty:1 => ["1" "2" nil]`)
	if log := host.Log.String(); strings.Contains(log, "secret") || strings.Contains(log, "guess") || !strings.Contains(log, "wrong user name or password") {
		t.Error("the log must show a failed login, and no password")
	}
}

func TestWhatNeedsNoLoginOrGrant(t *testing.T) {
	t.Parallel()
	host := withUsers(t, "user default on >secret\nuser open on nopass ~* +@all")
	must(t, host.Launch())
	converse(t, host.Dial(), `
		PING => +PONG
		HELLO 2 => ["server" ...
		CLIENT SETINFO lib-name x => +OK
		STATUS => "{...
		INFO => "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nloading:0\r\nrole:master\r\n\r\n# Clients...
		NEXTID => -NOAUTH Authentication required.
		SCAN 0 => -NOAUTH...
		AUTH open anything => +OK`)
	converse(t, daemontest.DialTCP(t, host.Log.TCPAddress(t), nil), `
		PING => -NOAUTH...
		INFO => -NOAUTH...
		STATUS => -NOAUTH...
		HELLO 3 => -NOAUTH...
		AUTH open anything => -WRONGPASS...
		HELLO 3 AUTH default guess => -WRONGPASS...
		HELLO 3 AUTH default => -ERR syntax error
		AUTH secret => +OK
		PING => +PONG
		SELECT 0 => +OK
		INFO => "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nloading:0\r\nrole:master\r\n"
		STATUS => -NOPERM...
		RESET => +RESET
		PING => -NOAUTH...`)
	get := getter(t, "unix", httpSocket(host))
	expectHTTP(t, get, "/v1/status", 200, `"state"`)
	expectHTTP(t, get, "/metrics", 200, `snowflaked_refusals_total{code="WRONGPASS"} 2`)
	expectHTTP(t, get, "/v1/id", 401, `"NOAUTH"`)
}

func TestHTTPObeysTheUsersFile(t *testing.T) {
	t.Parallel()
	host := withUsers(t, teams).Start()
	get := getter(t, "unix", httpSocket(host))
	expectHTTP(t, get, "/v1/ids?n=2", 200, `"ids"`)
	expectHTTP(t, get, "/v1/slots", 403, `"NOPERM"`)
	expectHTTP(t, get, "/v1/decode/1", 403, `"NOPERM"`)
	expectHTTP(t, poster(t, host, "", ""), "/v1/counters/orders:1/incr", 403, `"NOPERM"`)
	expectHTTP(t, poster(t, host, "orders:guess@", ""), "/v1/counters/orders:1/incr", 401, `"WRONGPASS"`)
	post := poster(t, host, "orders:orders-secret@", "")
	expectHTTP(t, post, "/v1/counters/orders:1/incr?by=-1", 403, "+incrby")
	expectHTTP(t, post, "/v1/counters/orders:1/incr?by=1", 200, `{"value":"1"}`)
	expectHTTP(t, post, "/v1/counters/billing:1/incr", 403, `"NOPERM"`)
	expectHTTP(t, post, "/v1/sequences/billing:s/next", 403, `"NOPERM"`)
	expectHTTP(t, post, "/v1/sequences/orders:s/next", 200, `{"numbers":["1"]}`)
}

func TestGoRedisLogsInOverTLSThroughARotationOfTheCertificate(t *testing.T) {
	t.Parallel()
	host, dir := withUsers(t, teams), t.TempDir()
	certFile, keyFile, nextKeyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), filepath.Join(dir, "next.pem")
	host.Config.Sockets.CertFile, host.Config.Sockets.KeyFile = certFile, keyFile
	first := daemontest.WriteCertificate(t, certFile, keyFile)
	address := host.Start().Log.TCPAddress(t)
	count := func(trust *tls.Config) error {
		client := redis.NewClient(&redis.Options{Addr: address, TLSConfig: trust, Username: "orders", Password: "orders-secret", DialTimeout: time.Minute, ReadTimeout: time.Minute})
		defer client.Close()
		return client.Incr(t.Context(), "orders:1").Err()
	}
	open := daemontest.DialTCP(t, address, first)
	converse(t, open, "AUTH orders orders-secret => +OK")

	second := daemontest.WriteCertificate(t, certFile, nextKeyFile)
	daemontest.Eventually(t, "the mismatch to be noticed", func() error {
		if must(t, count(first)); !strings.Contains(host.Log.String(), "keeping the earlier pair") {
			return errors.New("it is not in the log")
		}
		return nil
	})
	must(t, os.Rename(nextKeyFile, keyFile))
	daemontest.Eventually(t, "the new certificate", func() error { return count(second) })
	open.Send("NEXTID 100000\n")
	checkAscending(t, idsIn(t, open.Reply()), 100_000)
}
