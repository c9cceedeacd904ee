package respd_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/daemon/daemontest"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/respd"
	"snowflaked/daemon/internal/users"
)

// rig is the loop on real sockets, with small limits and no etcd behind it.
type rig struct {
	t               *testing.T
	socket, address string
	trust           *tls.Config // nil without TLS
	stop            func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, network, address string) (fd int, bound string) {
	listener, err := net.Listen(network, address)
	must(t, err)
	file, err := listener.(interface{ File() (*os.File, error) }).File()
	must(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), file.Close() })
	return int(file.Fd()), listener.Addr().String()
}

func start(t *testing.T, withTLS bool, adjust func(*respd.Limits)) *rig {
	r, dir := &rig{t: t}, daemontest.ShortTempDir(t)
	path := filepath.Join(dir, "users.acl")
	must(t, os.WriteFile(path, []byte("user ops on >secret ~* +@all\nuser narrow on >secret ~a* +@all"), 0o600))
	file := &users.File{Path: path, Commands: respd.CommandNames()}
	must(t, file.Load())
	local, network := respd.Listener{Origin: users.Local}, respd.Listener{Origin: users.Network}
	local.FD, r.socket = listen(t, "unix", filepath.Join(dir, "ids.sock"))
	network.FD, r.address = listen(t, "tcp", "127.0.0.1:0")
	if withTLS {
		certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
		r.trust = daemontest.WriteCertificate(t, certFile, keyFile)
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		must(t, err)
		network.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	limits := respd.Limits{Connections: 100, NetworkConnections: 75, Anonymous: 10, LoginTime: time.Hour, HeldBytes: 40 << 20, TLSBytes: 40 << 20, IdleTime: time.Hour}
	if adjust != nil {
		adjust(&limits)
	}
	server, err := respd.New(respd.Config{
		Listeners: []respd.Listener{local, network}, Users: file, Limits: limits,
		Core: core.Faulty(errors.New("no etcd here"), "test"), Log: hclog.NewNullLogger(),
	})
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- server.Serve(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) local() *daemontest.Conn { return daemontest.Dial(r.t, r.socket) }

func (r *rig) remote() *daemontest.Conn { return daemontest.DialTCP(r.t, r.address, r.trust) }

func (r *rig) loggedIn(conn *daemontest.Conn) *daemontest.Conn {
	r.t.Helper()
	r.expect(conn, "AUTH ops secret\n", "+OK")
	return conn
}

// expect sends text, and compares the start of each reply.
func (r *rig) expect(conn *daemontest.Conn, text string, replies ...string) {
	r.t.Helper()
	if text != "" {
		conn.Send(text)
	}
	for _, want := range replies {
		if got := daemontest.Show(conn.Reply()); !strings.HasPrefix(got, want) {
			r.t.Fatalf("%.40q: got %.200s, want %s", text, got, want)
		}
	}
}

// lastWords returns what the server sends until it closes the connection.
func (r *rig) lastWords(conn *daemontest.Conn) string {
	r.t.Helper()
	must(r.t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	text, err := io.ReadAll(conn.In)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("still open after %.200q", text)
	}
	return string(text)
}

func TestAWaitingCommandHoldsUpOnlyItsOwnConnection(t *testing.T) {
	r := start(t, false, nil)
	conn := r.loggedIn(r.local())
	r.expect(conn, "PING\nSLOW first\n", "+PONG")
	release := <-respd.SlowCalls
	conn.Send("ECHO after\nQUIT\nPING\n")
	r.expect(r.local(), "ECHO overwrites-the-buffers\n", `"overwrites`)
	close(release)
	r.expect(conn, "", `"[\"first\"]"`, `"after"`, "+OK")
	if rest := r.lastWords(conn); rest != "" {
		t.Errorf("after QUIT: %q", rest)
	}
}

func TestACommandWithoutAScopeNeedsEveryName(t *testing.T) {
	r := start(t, false, nil)
	r.expect(r.local(), "SLOW\nAUTH narrow secret\nSLOW\n", "-NOAUTH", "+OK", "-NOPERM User narrow has no permissions to access every key")
}

func TestAClientThatHangsUpKeepsItsPlaceUntilItsWorkEnds(t *testing.T) {
	r := start(t, false, func(l *respd.Limits) { l.Connections = 2 })
	witness, leaver := r.loggedIn(r.local()), r.loggedIn(r.local())
	leaver.Send("SLOW\n")
	release := <-respd.SlowCalls
	must(t, leaver.Close())
	r.expect(witness, "PING\n", "+PONG")
	if got := r.lastWords(r.local()); got != "-ERR max number of clients reached\r\n" {
		t.Errorf("past the limit: %q", got)
	}
	close(release)
	daemontest.Eventually(t, "the place to be free", func() error {
		conn := r.local()
		_, _ = conn.Write([]byte("PING\n")) // fails if it was turned away
		if reply := conn.Reply(); reply.Text != "PONG" {
			return errors.New(reply.Text)
		}
		return nil
	})
}

func TestServeWaitsForItsCalls(t *testing.T) {
	r := start(t, false, nil)
	conn := r.loggedIn(r.local())
	conn.Send("SLOW\n")
	ended := <-respd.SlowCalls
	must(t, conn.Close())
	r.stop()
	select {
	case <-ended:
	default:
		t.Error("a call outlived the server")
	}
}

func TestTCPLeavesRoomForTheUnixSocket(t *testing.T) {
	t.Parallel()
	r := start(t, false, func(l *respd.Limits) { l.Connections, l.NetworkConnections = 3, 2 })
	r.loggedIn(r.remote())
	r.loggedIn(r.remote())
	r.expect(r.remote(), "", "-ERR max number of clients reached")
	r.loggedIn(r.local())
}

func TestIdleAnonymousConnectionsMakeWayForNewOnes(t *testing.T) {
	t.Parallel()
	for _, withTLS := range []bool{false, true} {
		r := start(t, withTLS, func(l *respd.Limits) { l.Anonymous = 2 })
		member := r.loggedIn(r.remote())
		oldest := daemontest.DialTCP(t, r.address, nil) // with TLS, it never starts its handshake
		daemontest.DialTCP(t, r.address, nil)
		r.loggedIn(r.local())
		r.loggedIn(r.remote())
		if got := r.lastWords(oldest); !withTLS && !strings.HasPrefix(got, "-NOAUTH too many connections") {
			t.Errorf("the oldest got %q", got)
		}
		r.expect(member, "PING\n", "+PONG")
	}
}

func TestOnlyTCPHasADeadlineForLoggingIn(t *testing.T) {
	t.Parallel()
	for _, withTLS := range []bool{false, true} {
		r := start(t, withTLS, func(l *respd.Limits) { l.LoginTime = 50 * time.Millisecond })
		monitor := r.local()
		r.expect(monitor, "PING\n", "+PONG")
		if got := r.lastWords(daemontest.DialTCP(t, r.address, nil)); !withTLS && !strings.HasPrefix(got, "-NOAUTH this connection did not log in in time") {
			t.Errorf("got %q", got)
		}
		r.expect(monitor, "PING\n", "+PONG")
	}
}

func TestAtTheLimitAnIdleConnectionGivesWay(t *testing.T) {
	t.Parallel()
	r := start(t, false, func(l *respd.Limits) { l.Connections, l.IdleTime = 2, 0 })
	busy, idle := r.loggedIn(r.local()), r.loggedIn(r.local())
	r.expect(busy, "PING\nECHO unfinished", "+PONG")
	r.expect(r.remote(), "", "-ERR max number of clients reached")
	r.loggedIn(r.local())
	if got := r.lastWords(idle); got != "" {
		t.Errorf("the idle one got %q", got)
	}
	r.expect(busy, "\n", `"unfinished"`)
}

func TestEachWrongPasswordWaitsForItsRefusal(t *testing.T) {
	t.Parallel()
	r := start(t, false, nil)
	began := time.Now()
	r.expect(r.remote(), "AUTH ops a\nHELLO 2 AUTH ops b\nAUTH nobody c\nAUTH ops secret\n", "-WRONGPASS", "-WRONGPASS", "-WRONGPASS", "+OK")
	if took := time.Since(began); took < 3*users.FailedLoginDelay {
		t.Errorf("three guesses took %s", took)
	}
}

func TestTLSConnectionsWithLargeBuffersGiveWay(t *testing.T) {
	t.Parallel()
	r := start(t, true, func(l *respd.Limits) { l.TLSBytes = 40 << 10 })
	r.trust.DynamicRecordSizingDisabled = true
	small, older, newer := r.loggedIn(r.remote()), r.loggedIn(r.remote()), r.loggedIn(r.remote())
	for _, conn := range []*daemontest.Conn{older, newer} {
		r.expect(conn, "ECHO "+strings.Repeat("x", 60_000)+"\n", `"xxx`)
	}
	r.lastWords(older)
	r.expect(small, "PING\n", "+PONG")
	r.expect(newer, "PING\n", "+PONG")
}

func TestAnAnonymousConnectionHoldsLittle(t *testing.T) {
	t.Parallel()
	r, unfinished := start(t, false, nil), "ECHO "+strings.Repeat("x", 30_000)
	r.expect(r.local(), unfinished, "-NOAUTH a connection may hold 16 KiB")
	r.expect(r.local(), "AUTH ops secret\n"+unfinished+"\n", "+OK", `"xxx`)
	deaf := r.local()
	must(t, deaf.SetWriteDeadline(time.Now().Add(time.Minute)))
	if _, err := deaf.Write([]byte(strings.Repeat("INFO\n", 1<<20))); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("5 MiB of unread requests: %v", err)
	}
}

func TestTLSCarriesAPipelineThatIsWrittenBeforeAnyRead(t *testing.T) {
	t.Parallel()
	r := start(t, true, nil)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		r.trust = r.trust.Clone()
		r.trust.MaxVersion = version
		const requests = 1000
		conn, word := r.remote(), strings.Repeat("x", 6001)
		r.expect(conn, "AUTH ops secret\n"+strings.Repeat("ECHO "+word+"\n", requests), "+OK")
		must(t, conn.CloseWrite())
		for n := range requests {
			if conn.Reply().Text != word {
				t.Fatalf("reply %d is damaged", n)
			}
		}
		if _, err := conn.In.ReadByte(); !errors.Is(err, io.EOF) {
			t.Errorf("after the last reply: %v", err)
		}
	}
}

// regrouped changes where a client's writes begin and end on the wire.
type regrouped struct {
	net.Conn
	pieceBytes int
	pending    []byte
}

func (c *regrouped) Write(data []byte) (int, error) {
	c.pending = append(c.pending, data...)
	return len(data), nil
}

func (c *regrouped) Read(room []byte) (int, error) {
	for len(c.pending) > 0 {
		n, err := c.Conn.Write(c.pending[:min(len(c.pending), c.pieceBytes)])
		if err != nil {
			return 0, err
		}
		c.pending = c.pending[n:]
	}
	return c.Conn.Read(room)
}

// In one piece, the first requests arrive with the end of the handshake. In small ones, records arrive in parts.
func TestTLSRecordsMayArriveInAnyPieces(t *testing.T) {
	t.Parallel()
	r := start(t, true, nil)
	for _, pieceBytes := range []int{1 << 20, 7} {
		socket := daemontest.DialTCP(t, r.address, nil)
		must(t, socket.SetDeadline(time.Now().Add(time.Minute)))
		conn := tls.Client(&regrouped{Conn: socket, pieceBytes: pieceBytes}, r.trust)
		_, err := conn.Write([]byte("AUTH ops secret\nPING\nQUIT\n"))
		must(t, err)
		if got, err := io.ReadAll(conn); string(got) != "+OK\r\n+PONG\r\n+OK\r\n" || err != nil {
			t.Errorf("in pieces of %d: %q, %v", pieceBytes, got, err)
		}
	}
}

func TestATLSPortAnswersNothingInPlainText(t *testing.T) {
	t.Parallel()
	r := start(t, true, nil)
	plain := daemontest.DialTCP(t, r.address, nil)
	plain.Send("AUTH ops secret\nPING\n")
	if got := r.lastWords(plain); strings.Contains(got, "OK") {
		t.Errorf("got %q", got)
	}
	r.loggedIn(r.remote())
}
