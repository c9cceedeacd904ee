package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

const maxConnections = 64

// laneID keeps IDs apart from the rest, so that counters waiting for etcd cannot hold them up.
type laneID int

const (
	idLane laneID = iota
	otherLane
)

type lane struct {
	room  chan struct{} // holds a token for each request under way
	pause pause
}

// pool lends connections to one daemon, one request at a time each.
type pool struct {
	name      string // the address as it was given
	invalid   error  // what is wrong with the options
	auth      []string
	timeout   time.Duration
	dialLimit time.Duration // 0 for none beside the request's
	closed    chan struct{}
	lanes     [2]lane

	mu   sync.Mutex
	to   endpoint
	idle []*connection
	all  map[*connection]struct{} // nil once closed
}

func newPool(options Options, to endpoint) *pool {
	p := &pool{
		name: to.address, to: to, auth: options.auth(), timeout: options.timeout(),
		closed: make(chan struct{}), all: map[*connection]struct{}{},
	}
	for i := range p.lanes {
		p.lanes[i].room = make(chan struct{}, maxConnections)
	}
	return p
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
		conn.close()
	}
	p.all, p.idle = nil, nil
}

// takeIdle returns nil if no connection is idle.
func (p *pool) takeIdle() (conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	return conn
}

// open makes a new connection and logs in.
func (p *pool) open(ctx context.Context, deadline time.Time) (conn *connection, err error) {
	if p.invalid != nil {
		return nil, p.invalid
	}
	p.mu.Lock()
	to := p.to
	p.mu.Unlock()
	if to.address == "" {
		if to.address, err = api.FindSocket(); err != nil {
			return nil, err
		}
	}
	// Close cannot end a dial by closing its socket, and a dial over TCP may take long.
	dialing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-p.closed:
		case <-ctx.Done():
		case <-dialing.Done():
		}
	}()
	dialBy := deadline
	if limited := time.Now().Add(p.dialLimit); p.dialLimit > 0 && (deadline.IsZero() || limited.Before(deadline)) {
		dialBy = limited
	}
	if conn, err = dial(dialing, to, dialBy); err != nil {
		return nil, err
	}
	if !p.add(conn, to.address) {
		conn.close()
		return nil, ErrClosed
	}
	if p.auth == nil {
		return conn, nil
	}
	conn.waitUntil(deadline, 0)
	if err := conn.logIn(ctx, p.auth); err != nil {
		p.put(conn, false)
		return nil, err
	}
	return conn, nil
}

// add reports false if the pool is closed.
func (p *pool) add(conn *connection, address string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		return false
	}
	p.all[conn] = struct{}{}
	// Staying with the first daemon found keeps a restart from switching to an unrelated one.
	p.to.address = address
	return true
}

func (p *pool) put(conn *connection, usable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if usable && p.all != nil {
		p.idle = append(p.idle, conn)
		return
	}
	delete(p.all, conn)
	conn.close()
}

// send makes one attempt. An exact write that the daemon may have seen fails as api.Uncertain.
func (p *pool) send(ctx context.Context, r request) (resp.Reply, error) {
	reply, sent, err := p.exchange(ctx, r.limit, p.lanes[r.lane].room, r.words)
	if sent && r.exact {
		err = fmt.Errorf("%w: %w", api.Refuse(api.Uncertain, "the write was sent but not answered, so it may have been applied"), err)
	}
	return reply, err
}

func hasDeadline(ctx context.Context) bool {
	_, has := ctx.Deadline()
	return has
}

// exchange gives up when the context ends, or after limit unless that is 0.
// sent reports whether the daemon may have seen a request that failed.
func (p *pool) exchange(ctx context.Context, limit time.Duration, room chan struct{}, words []string) (reply resp.Reply, sent bool, err error) {
	var deadline time.Time
	if limit > 0 {
		deadline = time.Now().Add(limit)
	}
	if err := enter(ctx, room, limit); err != nil {
		return reply, false, err
	}
	defer func() { <-room }()
	// A connection that the daemon closed while it was idle fails before anything is sent.
	for fresh := false; !fresh && !sent; {
		conn := p.takeIdle()
		if fresh = conn == nil; fresh {
			if conn, err = p.open(ctx, deadline); err != nil {
				break
			}
		} else if conn.hungUp() {
			p.put(conn, false)
			continue
		}
		conn.waitUntil(deadline, limit/64)
		var usable bool
		reply, sent, usable, err = conn.roundTrip(ctx, words)
		if p.put(conn, usable); err == nil {
			return reply, false, reply.Err()
		}
	}
	if p.isClosed() {
		return reply, sent, ErrClosed
	}
	if ctx.Err() != nil {
		return reply, sent, ctx.Err()
	}
	return reply, sent, explain(err, p.to.network, limit)
}

// enter takes a place in the room. It gives up when the context ends, or after limit unless that is 0.
func enter(ctx context.Context, room chan struct{}, limit time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case room <- struct{}{}:
		return nil
	default:
	}
	var expired <-chan time.Time
	if limit > 0 {
		timer := time.NewTimer(limit)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case room <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-expired:
		return silence(limit)
	}
}
