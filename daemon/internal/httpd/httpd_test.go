package httpd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/users"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig serves the API on a real socket, with no etcd behind it. Its route /work lasts until release is closed.
type rig struct {
	t                *testing.T
	address          string
	working, release chan struct{}
	stop             func()
}

func start(t *testing.T, maxConns int) *rig {
	file := &users.File{Path: filepath.Join(t.TempDir(), "users.acl"), Commands: []string{"NEXTID", "SLOTS"}}
	must(t, os.WriteFile(file.Path, []byte("user app on >secret +nextid"), 0o600))
	must(t, file.Load())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &rig{t: t, address: listener.Addr().String(), working: make(chan struct{}, maxConns), release: make(chan struct{})}
	faulty := core.Faulty(errors.New("no etcd at /secret/path"), "test")
	h, mux := handlers{core: &core.Core{Metrics: faulty.Metrics}, users: file}, http.NewServeMux()
	work := func(http.ResponseWriter, *http.Request) error {
		r.working <- struct{}{}
		<-r.release
		return nil
	}
	mux.Handle("/", API(faulty, file))
	mux.Handle("/work", h.operation(as("NEXTID", work)))
	mux.Handle("/forbidden", h.operation(as("SLOTS", work)))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- Serve(ctx, listener, mux, maxConns, hclog.NewNullLogger()) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(r.stop)
	return r
}

type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (r *rig) dial() client {
	conn, err := net.Dial("tcp", r.address)
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return client{conn, r.t, bufio.NewReader(conn)}
}

func (c client) get(path, password string) client {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	if password != "" {
		request.SetBasicAuth("app", password)
	}
	must(c.t, request.Write(c))
	return c
}

func (c client) expect(status int, part string) string {
	c.t.Helper()
	response, err := http.ReadResponse(c.in, nil)
	must(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !strings.Contains(string(body), part) {
		c.t.Errorf("got %d %.200s, %v; want %d with %s", response.StatusCode, body, err, status, part)
	}
	return string(body)
}

func TestARequestNeedsALoginAndAGrant(t *testing.T) {
	t.Parallel()
	r := start(t, 1)
	close(r.release)
	c, began := r.dial(), time.Now()
	c.get("/work", "guess").expect(401, "WRONGPASS")
	if took := time.Since(began); took < users.FailedLoginDelay {
		t.Errorf("a guess took %s", took)
	}
	c.get("/work", "").expect(401, "NOAUTH")
	c.get("/forbidden", "secret").expect(403, "NOPERM")
	c.get("/work", "secret").expect(200, "")
}

func TestAProbeLearnsTheCodeButNotTheCause(t *testing.T) {
	t.Parallel()
	c := start(t, 1).dial()
	c.get("/v1/id", "secret").expect(503, "/secret/path")
	if body := c.get("/healthz", "").expect(503, "NOSLOT"); strings.Contains(body, "secret") {
		t.Errorf("got %s", body)
	}
}

func TestQuietConnectionsGiveWayAndWorkingOnesDoNot(t *testing.T) {
	t.Parallel()
	r := start(t, 2)
	worker := r.dial().get("/work", "secret")
	<-r.working
	for how, linger := range map[string]func(client){
		"silent":         func(client) {},
		"half a request": func(c client) { _, _ = io.WriteString(c, "GET /metrics HT") },
		"half a body": func(c client) {
			_, _ = io.WriteString(c, "GET /metrics HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n1")
		},
		"after a scrape":  func(c client) { c.get("/metrics", "").expect(200, "snowflaked_state") },
		"after a refusal": func(c client) { c.get("/work", "").expect(401, "NOAUTH") },
	} {
		quiet := r.dial()
		linger(quiet)
		r.dial().get("/metrics", "").expect(200, "snowflaked_state")
		if _, err := io.Copy(io.Discard, quiet); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: still open", how)
		}
	}
	second := r.dial().get("/work", "secret")
	<-r.working
	r.dial().expect(503, "max number of HTTP clients")
	close(r.release)
	worker.expect(200, "")
	second.expect(200, "")
}

// deafWriter is a client that does not read.
type deafWriter struct {
	http.ResponseWriter
	writing, release chan struct{}
}

func (w deafWriter) Write(data []byte) (int, error) {
	close(w.writing)
	<-w.release
	return len(data), nil
}

func TestAScraperThatDoesNotReadHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	mux := Monitoring(core.Faulty(errors.New("no etcd here"), "test"))
	deaf := deafWriter{httptest.NewRecorder(), make(chan struct{}), make(chan struct{})}
	defer close(deaf.release)
	go mux.ServeHTTP(deaf, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	<-deaf.writing
	reply := httptest.NewRecorder()
	if mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil)); !strings.Contains(reply.Body.String(), "snowflaked_state") {
		t.Errorf("got %d %s", reply.Code, reply.Body)
	}
}

func TestAStopAnswersTheRequestsUnderWay(t *testing.T) {
	t.Parallel()
	r := start(t, 1)
	worker := r.dial().get("/work", "secret")
	<-r.working
	time.AfterFunc(2*core.LastCall, func() { close(r.release) })
	r.stop()
	worker.expect(200, "")
}

func TestAnAmountIsReadOnlyFromItsOneParameter(t *testing.T) {
	for _, c := range []struct{ query, body, want string }{
		{"", "", "1"}, {"by=5", "{}\n", "5"}, {"n=5", "", ""}, {"by=1&by=2", "", ""}, {"by=5;", "", ""}, {"", `{"by":5}`, ""},
	} {
		got, err := soleParameter(httptest.NewRequest(http.MethodPost, "/?"+c.query, strings.NewReader(c.body)), "by")
		if got != c.want || errors.Is(err, api.BadRequest) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
