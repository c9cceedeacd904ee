package daemon_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

func httpSocket(host *daemontest.Host) string {
	return filepath.Join(filepath.Dir(host.Socket()), "http.sock")
}

// fetcher returns a function that requests a path and gives the status code and the body.
func fetcher(t testing.TB, network, address, method, login, body string) func(path string) (int, string) {
	t.Helper()
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return func(path string) (int, string) {
		request, err := http.NewRequest(method, "http://"+login+"localhost"+path, strings.NewReader(body))
		must(t, err)
		response, err := (&http.Client{Transport: transport}).Do(request)
		must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		must(t, err)
		if strings.HasPrefix(path, "/v1/") && response.StatusCode == http.StatusOK && response.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s can be cached", path)
		}
		if response.StatusCode == http.StatusUnauthorized && !strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("%s does not ask for a password", path)
		}
		return response.StatusCode, string(text)
	}
}

func getter(t testing.TB, network, address string) func(path string) (int, string) {
	return fetcher(t, network, address, http.MethodGet, "", "")
}

// poster takes a login as a URL has it: "user:password@", or "".
func poster(t testing.TB, host *daemontest.Host, login, body string) func(path string) (int, string) {
	return fetcher(t, "unix", httpSocket(host), http.MethodPost, login, body)
}

func expectHTTP(t *testing.T, get func(string) (int, string), path string, code int, parts ...string) {
	t.Helper()
	got, body := get(path)
	for _, part := range parts {
		if got != code || !strings.Contains(body, part) {
			t.Errorf("%s: %d %.300s; want %d with %s", path, got, body, code, part)
		}
	}
}

func TestHTTPServesIDsAsStringsAndRefusalsAs503(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	get := getter(t, "unix", httpSocket(host))
	var drawn struct {
		ID  api.ID
		IDs []api.ID
	}
	for _, path := range []string{"/v1/id", "/v1/ids?n=10000"} {
		_, body := get(path)
		must(t, json.Unmarshal([]byte(body), &drawn))
	}
	checkAscending(t, append([]api.ID{drawn.ID}, drawn.IDs...), 10_001)
	expectHTTP(t, get, "/v1/id", 200, `{"id":"`)
	expectHTTP(t, get, "/v1/ids?n=1", 200, `{"ids":["`, `"]}`)
	expectHTTP(t, get, "/v1/ids?n=100001", 400, `{"code":"ERR","message":"the count must be`)
	expectHTTP(t, get, "/v1/decode/1050118621198921728", 200, `{"id":"1050118621198921728","time":"2018-10-10T20:19:24.211Z","unix_ms":1539202764211,"datacenter":10,"worker":27,"sequence":0}`)
	expectHTTP(t, get, "/v1/whois/1050118621198921728", 200, `"worker":27,"sequence":0,"host":null}`)
	expectHTTP(t, get, "/v1/whois/"+drawn.ID.String(), 200, `"host":"`)
	expectHTTP(t, get, "/v1/decode/x", 400, "not an ID")
	expectHTTP(t, get, "/v1/slots", 200, `[{"datacenter":`, `"live":true`, `"version":"test"`)
	expectHTTP(t, get, "/v1/status", 200, `"state":"serving"`, `"warnings":[]`)
	expectHTTP(t, get, "/healthz", 200, "serving")

	host.Clock.Skew(-time.Hour)
	for _, path := range []string{"/v1/id", "/v1/ids?n=5", "/healthz"} {
		expectHTTP(t, get, path, 503, `{"code":"CLOCKBEHIND","message":"`)
	}
	converse(t, host.Dial(), "INCR n => :1")
	expectHTTP(t, get, "/metrics", 200, "\nsnowflaked_ids_issued_total 10004\n", `snowflaked_refusals_total{code="CLOCKBEHIND"} 2`,
		`snowflaked_state{state="refusing"} 1`, "\nsnowflaked_etcd_commits_total 1\n", "\nsnowflaked_slots 1\n", "snowflaked_full_ticks_total")
}

func TestHTTPCountsAndDrawsFromSequences(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	post := poster(t, host, "", "")
	expectHTTP(t, post, "/v1/counters/a%2Fb%20c/incr", 200, `{"value":"1"}`)
	expectHTTP(t, post, "/v1/counters/a%2Fb%20c/incr?by=-3", 200, `{"value":"-2"}`)
	expectHTTP(t, post, "/v1/counters/big/incr?by=9223372036854775807", 200, `{"value":"9223372036854775807"}`)
	expectHTTP(t, post, "/v1/counters/big/incr", 400, "overflow")
	expectHTTP(t, poster(t, host, "", "{}"), "/v1/sequences/s/next", 200, `{"numbers":["1"]}`)
	expectHTTP(t, post, "/v1/sequences/s/next?n=3", 200, `{"numbers":["2","3","4"]}`)
	for _, path := range []string{
		"counters/n/incr?by=1.5", "counters/n/incr?by=", "counters/n/incr?n=5", "counters/n/incr?by=5;", "counters/n/incr?by=1&by=2",
		"sequences/s/next?n=0", "sequences/s/next?n=100001", "sequences/" + strings.Repeat("x", 513) + "/next",
	} {
		expectHTTP(t, post, "/v1/"+path, 400, `"ERR"`)
	}
	expectHTTP(t, poster(t, host, "", "by=5"), "/v1/counters/n/incr", 400, "takes no body")
	expectHTTP(t, getter(t, "unix", httpSocket(host)), "/v1/counters/n/incr", 405, "Not Allowed")
	converse(t, host.Dial(), `
		MGET "a/b c" n => ["-2" nil]
		NEXTSEQ s => :5`)
}

func TestTheTCPPortServesOnlyMetricsAndHealth(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t)
	daemontest.Eventually(t, "a free port", func() error {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		host.Config.Sockets.Metrics = fmt.Sprint(probe.Addr())
		must(t, probe.Close())
		return host.Launch()
	})
	host.AwaitID()
	get := getter(t, "tcp", host.Config.Sockets.Metrics)
	expectHTTP(t, get, "/metrics", 200, "snowflaked_reservation_seconds")
	expectHTTP(t, get, "/healthz", 200, "state")
	for _, path := range []string{"/v1/id", "/v1/status", "/v1/slots", "/debug/pprof/", "/"} {
		expectHTTP(t, get, path, 404, "not found")
	}
}
