// Package fake stands in for the daemon in an application's tests.
//
//	daemon := fake.New(t, fake.Options{})
//	orders := NewOrders(daemon.Client())
//	daemon.Refuse(api.ClockBehind)
//
// It keeps IDs, counters and sequences in memory, and serves them on a Unix socket of its own,
// so the code under test uses a real *client.Client. It accepts every login.
package fake

import (
	"bufio"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/api/resp"
)

// Options configures a Daemon. The zero value works.
type Options struct {
	// Layout is the layout of the IDs. Zero means api.DefaultLayout.
	Layout api.Layout
	// Now is the clock for IDs and expiries. If it is set, every run of a test gets the same IDs.
	// Otherwise fakes take slots in turn, so that parallel tests can share a table.
	Now func() time.Time
}

// Daemon is a fake snowflaked. It is safe for concurrent use, and stops when the test ends.
type Daemon struct {
	t      testing.TB
	socket string

	mu       sync.Mutex
	state    *state
	listener net.Listener // nil while stopped
	conns    []net.Conn
}

// New starts a fake with no counters or sequences.
func New(t testing.TB, options Options) *Daemon {
	t.Helper()
	dir, err := os.MkdirTemp("", "snowflaked") //nolint:usetesting // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	d := &Daemon{t: t, socket: filepath.Join(dir, "ids.sock"), state: newState(options)}
	t.Cleanup(func() {
		d.Stop()
		_ = os.RemoveAll(dir)
	})
	d.Start()
	return d
}

// Socket is the path for client.Options.Socket or SNOWFLAKED_SOCKET.
func (d *Daemon) Socket() string { return d.socket }

// Client returns a client that does not retry, so that a test sees a failure at once.
func (d *Daemon) Client() *client.Client {
	c := client.New(client.Options{Socket: d.socket, Patience: -1, Timeout: time.Minute})
	d.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Refuse answers every call for IDs, counters and sequences with the code, until Resume.
// With api.Uncertain a write is applied all the same, which is the case that callers overlook.
func (d *Daemon) Refuse(code api.Code) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.state.refusing = code
}

// Resume ends Refuse.
func (d *Daemon) Resume() { d.Refuse("") }

// Stop closes the socket, so that calls fail with client.ErrUnreachable until Start.
func (d *Daemon) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listener != nil {
		_ = d.listener.Close()
	}
	for _, conn := range d.conns {
		_ = conn.Close()
	}
	d.listener, d.conns = nil, nil
}

// Start opens the socket after Stop. Counters and sequences have kept their values.
func (d *Daemon) Start() {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listener != nil {
		return
	}
	listener, err := net.Listen("unix", d.socket)
	if err != nil {
		d.t.Fatal(err)
	}
	d.listener = listener
	go d.accept(listener)
}

func (d *Daemon) accept(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		d.mu.Lock()
		if d.listener == listener {
			d.conns = append(d.conns, conn)
			go d.serve(conn)
		} else {
			_ = conn.Close() // Stop came between
		}
		d.mu.Unlock()
	}
}

func (d *Daemon) serve(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		request, err := resp.ReadReply(in) // the client writes a request like an array reply
		if err != nil || len(request.Items) == 0 {
			return
		}
		words := make([]string, len(request.Items))
		for i, item := range request.Items {
			words[i] = item.Text
		}
		if _, err := conn.Write(d.answer(words)); err != nil {
			return
		}
	}
}

func (d *Daemon) answer(words []string) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	reply, err := d.state.run(words[0], words[1:])
	if err != nil {
		return resp.AppendError(nil, api.AsRefusal(err).Error())
	}
	return reply
}
