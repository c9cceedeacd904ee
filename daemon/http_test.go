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

// getter returns a function that fetches a path and gives the status code and the body.
func getter(t testing.TB, network, address string) func(path string) (int, string) {
	t.Helper()
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return func(path string) (int, string) {
		response, err := (&http.Client{Transport: transport}).Get("http://localhost" + path)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		if strings.HasPrefix(path, "/v1/id") && response.StatusCode == http.StatusOK && response.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s can be cached", path)
		}
		return response.StatusCode, string(body)
	}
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
		`snowflaked_state{state="refusing"} 1`, "\nsnowflaked_counter_commits_total 1\n", "\nsnowflaked_slots 1\n", "snowflaked_full_ticks_total")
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
