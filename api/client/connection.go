package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"time"

	"snowflaked/api/resp"
)

// connection carries one request at a time.
type connection struct {
	raw      net.Conn // the socket
	stream   net.Conn // raw, or TLS on top of it
	in       *bufio.Reader
	out      []byte
	deadline time.Time // as last set on the socket
}

// dial opens the socket. A TLS handshake takes place with the first request.
func dial(ctx context.Context, to endpoint, deadline time.Time) (*connection, error) {
	dialer := net.Dialer{Deadline: deadline}
	raw, err := dialer.DialContext(ctx, to.network, to.address)
	if err != nil {
		return nil, err
	}
	conn := &connection{raw: raw, stream: raw}
	if to.tls != nil {
		conn.stream = tls.Client(raw, to.tls)
	}
	conn.in = bufio.NewReader(conn.stream)
	return conn, nil
}

// close skips the goodbye of TLS, which would wait for a daemon that hangs.
func (c *connection) close() { _ = c.raw.Close() }

// waitUntil makes reads and writes fail at the deadline, or never if that is zero.
// Moving a socket's deadline takes time, so one that is a little earlier is left in place.
func (c *connection) waitUntil(deadline time.Time, slack time.Duration) {
	if early := deadline.Sub(c.deadline); early < 0 || early > slack {
		c.deadline = deadline
		_ = c.raw.SetDeadline(deadline) // fails only if closed, as the next write then does
	}
}

// roundTrip reports whether any of the request was sent, and whether the connection can be used again.
func (c *connection) roundTrip(ctx context.Context, words []string) (reply resp.Reply, sent, usable bool, err error) {
	unwatch := func() bool { return true }
	if ctx.Done() != nil {
		unwatch = context.AfterFunc(ctx, c.close)
	}
	c.out = resp.AppendRequest(c.out[:0], words...)
	written, err := c.stream.Write(c.out)
	if err == nil {
		reply, err = resp.ReadReply(c.in)
	}
	return reply, written > 0, unwatch() && err == nil, err
}

// logIn sends AUTH and waits for the answer, so that no request runs as another user after a refusal.
func (c *connection) logIn(ctx context.Context, auth []string) error {
	reply, _, _, err := c.roundTrip(ctx, auth)
	if err != nil {
		return err
	}
	return reply.Err()
}
