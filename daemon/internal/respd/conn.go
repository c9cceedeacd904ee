package respd

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/sequence"
)

// conn is a client. An idle one holds no buffers: it borrows the server's for its turn.
type conn struct {
	server  *Server
	fd      int
	id      int64
	version resp.Version
	name    string

	input, unsent []byte
	inputBytes    int // the size of the array that input is the end of
	held          int
	interest      interest
	backlog       bool // it has work that needs no more input
	runnable      bool
	quitting      bool
	closed        bool

	// See readAhead.
	sentAll  bool
	jammedAt time.Time
	listed   bool

	// parked, if set, finishes the command that is waiting. wake makes the loop call it.
	parked func(*conn)
	wake   func()
	woken  bool

	ids     issuer.Order
	numbers sequence.Order
	stream  stream
	script  *script
	txn     transaction
}

func newConn(s *Server, fd int, id int64) *conn {
	c := &conn{server: s, fd: fd, id: id, version: 2, interest: wantRead}
	c.wake = func() { s.wake(c) }
	c.ids.Done, c.numbers.Done = c.wake, c.wake
	return c
}

func (c *conn) betweenReplies() bool {
	return len(c.unsent) == 0 && len(c.stream.runs) == 0 && c.script == nil
}

func (c *conn) onEvent(event event) {
	switch {
	case len(c.unsent) > 0:
		if event.readable {
			c.readAhead()
		}
		if c.transmit(c.unsent, false) {
			c.settle()
		}
	case c.parked == nil && !c.backlog:
		switch n, errno := receive(c.fd, c.server.readRoom()); {
		case errno == unix.EAGAIN || errno == unix.EINTR:
		case errno != 0 || n == 0:
			c.close()
		default:
			c.server.schedule(c, n)
		}
	case event.hungUp:
		c.close()
	default:
		// Left listening until now, because most clients send nothing while they wait.
		c.want(wantNothing)
	}
}

// park suspends the connection until its wake is called. finish then writes the reply.
func (c *conn) park(finish func(*conn)) {
	c.parked = finish
	c.server.parked++
}

func (c *conn) resume() {
	c.server.parked--
	if c.closed {
		c.release()
		return
	}
	c.woken = true
	if len(c.unsent) == 0 {
		c.server.schedule(c, 0)
	}
}

// run runs commands until the input ends, one has to wait, or a chunk of output is ready.
func (c *conn) run(fresh []byte) {
	if c.closed {
		return
	}
	if finish := c.parked; finish != nil && c.woken {
		c.parked, c.woken = nil, false
		finish(c)
	}
	in, borrowed := fresh, len(c.input) == 0
	if !borrowed {
		in = append(c.input, fresh...)
	}
	switch c.input = c.process(in); {
	case len(c.input) == 0:
		c.input, c.inputBytes = nil, 0
	case borrowed || !c.backlog && len(c.input) < len(in):
		c.input, c.inputBytes = bytes.Clone(c.input), 0
	}
}

func (c *conn) process(in []byte) (rest []byte) {
	s := c.server
	for c.backlog = true; c.parked == nil && !c.quitting && len(s.out) < s.outLimit; {
		if len(c.stream.runs) > 0 {
			c.emit()
			continue
		}
		if c.script != nil && c.script.decided {
			c.replay()
			continue
		}
		if len(in) == 0 && c.script == nil {
			c.backlog = false
			break
		}
		request, err := s.requests.parse(in)
		switch {
		case request.size > 0 && len(request.args) == 0:
			in = in[request.size:]
		case request.size > 0:
			in = in[c.dispatch(request, in):]
		case c.script != nil:
			c.submit()
		case err != nil:
			c.refuse(api.Refuse(api.BadRequest, "Protocol error: %v", err))
			c.quitting = true
		default:
			c.backlog = false
			return in
		}
	}
	return in
}

// transmit writes what the socket takes and keeps the rest. It reports whether c is still open.
func (c *conn) transmit(data []byte, borrowed bool) bool {
	if c.unsent = nil; len(data) == 0 {
		return true
	}
	n, errno := send(c.fd, data)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR || errno == unix.ENOBUFS:
		n = 0
	case errno != 0:
		c.close()
		return false
	}
	if n > 0 {
		c.jammedAt = time.Time{}
	}
	if n < len(data) {
		if c.unsent = data[n:]; borrowed {
			c.unsent = bytes.Clone(c.unsent)
		}
	}
	return true
}

// settle decides what the connection waits for next.
func (c *conn) settle() {
	s := c.server
	c.inputBytes = max(c.inputBytes, cap(c.input))
	held := c.inputBytes + cap(c.unsent) + len(c.name) + c.stream.heldBytes() + c.script.heldBytes() + c.txn.bytes
	c.hold(held)
	switch {
	case len(c.unsent) > 0 && !c.sentAll && c.jammedAt.IsZero():
		c.want(wantRead | wantWrite)
	case len(c.unsent) > 0:
		c.want(wantWrite)
	case c.quitting:
		c.close()
	case c.parked != nil && !c.woken || c.backlog && c.runnable:
		if c.interest&wantWrite != 0 {
			c.want(wantNothing)
		}
	case c.backlog:
		c.runnable, s.runnable = true, append(s.runnable, c)
	default:
		c.want(wantRead)
	}
}

func (c *conn) hold(bytes int) { c.server.held, c.held = c.server.held+bytes-c.held, bytes }

func (c *conn) want(interest interest) {
	if c.interest != interest {
		if c.interest = interest; c.server.poller.change(c.fd, interest) != nil {
			c.close()
		}
	}
}

func (c *conn) close() {
	if c.closed {
		return
	}
	s := c.server
	s.poller.remove(c.fd)
	_ = unix.Close(c.fd)
	s.conns[c.fd] = nil
	s.connected--
	c.hold(c.script.heldBytes()) // a job that is under way keeps its memory
	s.core.Metrics.Connections.Dec()
	c.closed, c.input, c.unsent, c.txn = true, nil, nil, transaction{}
	// Work that cannot be cancelled keeps its place, or clients that hang up could queue without end.
	if c.parked == nil || c.woken {
		c.release()
	} else if c.stream.fromIssuer && s.core.Issuer.Cancel(&c.ids) {
		c.resume()
	}
}

func (c *conn) release() {
	c.hold(0)
	c.server.open--
}

func (c *conn) refuse(refusal *api.Refusal) { c.refuseEach(refusal, 1) }

func (c *conn) refuseEach(refusal *api.Refusal, requests int) {
	s := c.server
	s.core.Metrics.Refused(refusal.Code, requests)
	s.out = append(s.out, bytes.Repeat(resp.AppendError(nil, refusal.Error()), requests)...)
}

// call runs slow work off the loop. What it returns is the whole reply.
func (c *conn) call(work func() ([]byte, error)) {
	var reply []byte
	var err error
	c.park(func(c *conn) {
		if err != nil {
			c.refuse(api.AsRefusal(err))
		} else {
			c.server.out = append(c.server.out, reply...)
		}
	})
	go func() {
		reply, err = work()
		c.wake()
	}()
}
