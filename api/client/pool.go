package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

const (
	maxConnections = 64
	// replyLimit ends the wait for a daemon that is frozen, when the context would not.
	replyLimit = 30 * time.Second
)

type connection struct {
	net.Conn
	in         *bufio.Reader
	out        []byte
	deadlineAt time.Time
}

// pool lends connections, one request at a time each.
type pool struct {
	closed chan struct{}
	// IDs have their own room, so that counters waiting for etcd cannot hold them up.
	idRoom, otherRoom chan struct{}

	mu     sync.Mutex
	socket string
	idle   []*connection
	all    map[*connection]struct{} // nil once closed
}

func newPool(socket string) *pool {
	return &pool{
		socket: socket, closed: make(chan struct{}), all: map[*connection]struct{}{},
		idRoom: make(chan struct{}, maxConnections), otherRoom: make(chan struct{}, maxConnections),
	}
}

func (p *pool) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all != nil {
		close(p.closed)
	}
	for conn := range p.all {
		_ = conn.Close()
	}
	p.all, p.idle = nil, nil
}

func (p *pool) get(ctx context.Context) (conn *connection, reused bool, err error) {
	p.mu.Lock()
	socket := p.socket
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if conn != nil {
		return conn, true, nil
	}
	if socket == "" {
		if socket, err = api.FindSocket(); err != nil {
			return nil, false, err
		}
	}
	raw, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, false, err
	}
	conn = &connection{Conn: raw, in: bufio.NewReader(raw)}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		return nil, false, errors.Join(ErrClosed, raw.Close())
	}
	// Staying with the first daemon found keeps a restart from switching to an unrelated one.
	p.socket, p.all[conn] = socket, struct{}{}
	return conn, false, nil
}

func (p *pool) put(conn *connection, usable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if usable && p.all != nil {
		p.idle = append(p.idle, conn)
		return
	}
	delete(p.all, conn)
	_ = conn.Close()
}

// exchange makes one attempt. sent reports whether the daemon may have seen a request that failed.
func (p *pool) exchange(ctx context.Context, room chan struct{}, words ...string) (reply resp.Reply, sent bool, err error) {
	if err := ctx.Err(); err != nil {
		return reply, false, err
	}
	select {
	case room <- struct{}{}:
		defer func() { <-room }()
	case <-ctx.Done():
		return reply, false, ctx.Err()
	}
	// A connection that the daemon closed while it was idle fails before anything is sent.
	for reused := true; reused && !sent; {
		var conn *connection
		if conn, reused, err = p.get(ctx); err != nil {
			break
		}
		var usable bool
		reply, sent, usable, err = conn.roundTrip(ctx, words)
		if p.put(conn, usable); err == nil {
			return reply, false, reply.Err()
		}
	}
	return reply, sent, p.explain(ctx, err)
}

func (c *connection) roundTrip(ctx context.Context, words []string) (reply resp.Reply, sent, usable bool, err error) {
	if time.Until(c.deadlineAt) < replyLimit {
		c.deadlineAt = time.Now().Add(replyLimit + time.Second)
		_ = c.SetDeadline(c.deadlineAt) // fails only if closed, as the write then does
	}
	unwatch := func() bool { return true }
	if ctx.Done() != nil {
		unwatch = context.AfterFunc(ctx, func() { _ = c.Close() })
	}
	c.out = resp.AppendRequest(c.out[:0], words...)
	written, err := c.Write(c.out)
	if err == nil {
		reply, err = resp.ReadReply(c.in)
	}
	return reply, written > 0, unwatch() && err == nil, err
}

func (p *pool) explain(ctx context.Context, err error) error {
	switch {
	case p.isClosed():
		return ErrClosed
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, resp.ErrMalformed):
		return fmt.Errorf("%w; is this snowflaked's ids.sock?", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w; add this user to the socket's group and log in again", ErrUnreachable, err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w: %w; the daemon is not answering, so restart it", ErrUnreachable, err)
	}
	return fmt.Errorf("%w: %w; start it with systemctl start snowflaked or snowflaked serve, or name its socket", ErrUnreachable, err)
}

// drawRuns asks once for n IDs.
func (p *pool) drawRuns(ctx context.Context, n int) ([]api.Run, error) {
	reply, _, err := p.exchange(ctx, p.idRoom, "NEXTRUNS", strconv.Itoa(n))
	if err != nil {
		return nil, err
	}
	runs := make([]api.Run, len(reply.Items))
	for i, item := range reply.Items {
		if len(item.Items) != 3 || item.Items[2].Int < 1 {
			return nil, resp.ErrMalformed
		}
		first, err := api.ParseID(item.Items[0].Text)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", resp.ErrMalformed, err)
		}
		runs[i] = api.Run{First: first, Step: item.Items[1].Int, Count: int(item.Items[2].Int)}
		n -= runs[i].Count
	}
	if n != 0 {
		return nil, resp.ErrMalformed
	}
	return runs, nil
}
