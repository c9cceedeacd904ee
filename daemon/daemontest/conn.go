package daemontest

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"snowflaked/api/resp"
)

// Stream is a Unix, TCP or TLS connection.
type Stream interface {
	net.Conn
	CloseWrite() error
}

// Conn is a bare RESP2 connection. Its methods end the test if the connection fails.
type Conn struct {
	Stream
	In *bufio.Reader
	t  testing.TB
}

// Dial connects to a socket until the test ends.
func Dial(t testing.TB, socket string) *Conn {
	t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	return newConn(t, conn)
}

func newConn(t testing.TB, conn Stream) *Conn {
	t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Stream: conn, In: bufio.NewReader(conn), t: t}
}

// Dial connects to the host's daemon.
func (h *Host) Dial() *Conn {
	h.t.Helper()
	return Dial(h.t, h.Socket())
}

// Send writes text as it is.
func (c *Conn) Send(text string) {
	c.t.Helper()
	if _, err := c.Write([]byte(text)); err != nil {
		c.t.Fatal(err)
	}
}

// Reply reads one reply.
func (c *Conn) Reply() resp.Reply {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(patience))
	reply, err := resp.ReadReply(c.In)
	if err != nil {
		c.t.Fatal(err)
	}
	return reply
}

// Do sends one request and reads its reply.
func (c *Conn) Do(words ...string) resp.Reply {
	c.t.Helper()
	c.Send(string(resp.AppendRequest(nil, words...)))
	return c.Reply()
}

// Show writes a reply briefly: +OK, -ERR why, :1, "text", nil, [:1 nil].
func Show(reply resp.Reply) string {
	switch {
	case reply.Null:
		return "nil"
	case reply.Kind == ':':
		return fmt.Sprint(":", reply.Int)
	case reply.Kind == '$':
		return fmt.Sprintf("%q", reply.Text)
	case reply.Kind == '*':
		items := make([]string, len(reply.Items))
		for i, item := range reply.Items {
			items[i] = Show(item)
		}
		return "[" + strings.Join(items, " ") + "]"
	}
	return string(reply.Kind) + reply.Text
}
