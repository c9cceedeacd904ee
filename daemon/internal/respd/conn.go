package respd

import (
	"bytes"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/daemon/internal/users"
)

// state says what a connection needs in order to go on. In every state, unsent replies go out
// first: a connection that has any gets no turn.
type state uint8

const (
	reading       state = iota // has run every whole request, and needs input
	runnable                   // has work that needs no input
	scheduled                  // is runnable, and has been promised a turn
	waiting                    // for work that cannot be cancelled: etcd or a TLS handshake
	waitingForIDs              // for the issuer, which can drop the order
	closing                    // runs nothing more, and closes once its replies are sent
	abandoned                  // was closed while waiting, and counts against the limits until the work ends
	closed
)

// conn is a client. An idle one holds no buffers: it borrows the server's for its turn.
type conn struct {
	server   *Server
	state    state
	fd       int
	interest interest
	tls      *tlsSession // nil unless a handshake has succeeded
	listener *listener
	address  netip.AddrPort // not valid on the Unix socket

	connectedAt, lastTurn time.Duration // by the server's now

	heavy    bool // its next turn waits in the queue
	long     bool // its last turn passed lightTime
	mustRead bool // it was reading when it joined the queue

	input, unsent []byte
	inputBytes    int  // the size of the array that input is the end of
	inputEnded    bool // readAhead has met the end of the client's stream
	held          int  // its share of the server's held
	tlsBytes      int  // its share of the server's tlsBytes

	id             int64
	version        resp.Version
	name           string
	user           *users.User        // nil until it has logged in
	credentials    *users.Credentials // nil if it has sent none
	anonymousSince time.Time

	// finish completes the command that had to wait, at the start of the next turn. wake ends the wait.
	finish func(*conn)
	wake   func()

	ids     issuer.Order
	numbers sequence.Order
	stream  stream
	script  *script
	txn     transaction
}

func newConn(s *Server, l *listener, fd int, id int64) *conn {
	c := &conn{server: s, listener: l, fd: fd, id: id, version: 2, interest: wantRead, connectedAt: s.now()}
	c.lastTurn = c.connectedAt
	c.wake = func() { s.wake(c) }
	c.ids.Done, c.numbers.Done = c.wake, c.wake
	return c
}

func (c *conn) isOpen() bool { return c.state != abandoned && c.state != closed }

func (c *conn) onEvent(event event) {
	switch {
	case len(c.unsent) > 0:
		if event.readable {
			c.readAhead()
		}
		if c.flush(); c.isOpen() {
			c.awaitNext()
		}
	case c.state == reading:
		c.server.offerTurn(c)
	case event.hungUp && c.state != scheduled: // a turn that is due still runs what the client has sent
		c.close()
	case c.mustNoticeHangUp():
		c.readAhead()
		c.awaitNext()
	default:
		// Left listening until now, because most clients send nothing while they wait.
		c.want(wantNothing)
	}
}

// wait suspends the connection until its wake is called.
func (c *conn) wait(state state, finish func(*conn)) {
	c.state, c.finish = state, finish
}

func (c *conn) resume() {
	switch {
	case c.state == abandoned:
		c.release()
	case len(c.unsent) > 0:
		c.state = runnable
	default:
		c.server.offerTurn(c)
	}
}

// run is a turn. It runs commands until the input ends, one has to wait, a chunk of output is ready, or its time is up.
func (c *conn) run(fresh []byte) {
	if c.state != scheduled { // closed since
		return
	}
	c.state = runnable
	if finish := c.finish; finish != nil {
		c.finish = nil
		finish(c)
	}
	in, borrowed := fresh, len(c.input) == 0
	if !borrowed {
		in = append(c.input, fresh...)
	}
	switch c.input = c.process(in); {
	case len(c.input) == 0:
		c.input, c.inputBytes = nil, 0
	case borrowed || c.state == reading && len(c.input) < len(in):
		c.input, c.inputBytes = bytes.Clone(c.input), 0
	}
}

func (c *conn) process(in []byte) (rest []byte) {
	timedAt := len(in)
	for s := c.server; c.state == runnable && len(s.out) < s.outLimit; {
		switch {
		case len(c.stream.runs) > 0:
			c.writeNumbers()
		case c.script != nil && c.script.decided:
			c.writeStep()
		case len(in) == 0 && c.script == nil:
			c.state = reading
		default:
			in = in[c.runRequest(in):]
			if len(in) == 0 || c.script != nil && timedAt-len(in) < untimedBytes {
				continue
			}
			if timedAt = len(in); s.now()-c.lastTurn > turnTime {
				return in
			}
		}
	}
	return in
}

// runRequest handles the request at the front of in, and returns how many bytes it has used up.
func (c *conn) runRequest(in []byte) (used int) {
	request := &c.server.request
	c.server.requests++
	switch err := request.parse(in); {
	case request.size > 0 && len(request.args) == 0:
		return request.size
	case request.size > 0:
		return c.dispatch(request, in)
	case c.script != nil:
		c.submit()
	case err != nil:
		c.refuse(api.Refuse(api.BadRequest, "Protocol error: %v", err))
		c.state = closing
	default:
		c.state = reading
	}
	return 0
}

// read puts what the client has sent into the server's readRoom.
func (c *conn) read() (fresh int, ended bool) {
	room := c.server.readRoom()
	if c.tls != nil {
		return c.readTLS(room)
	}
	return readSocket(c.fd, room[:readBytes])
}

func readSocket(fd int, room []byte) (n int, ended bool) {
	n, errno := receive(fd, room)
	if errno != 0 {
		return 0, errno != unix.EAGAIN && errno != unix.EINTR
	}
	return n, n == 0
}

// write sends a turn's replies, and keeps a copy of what the socket does not take.
func (c *conn) write(replies []byte) {
	if c.tls != nil {
		replies = c.encrypt(replies)
	}
	if rest := c.send(replies); len(rest) > 0 {
		c.unsent = bytes.Clone(rest)
	}
}

// flush sends more of the unsent replies.
func (c *conn) flush() {
	rest := c.send(c.unsent)
	if len(rest) < len(c.unsent) {
		delete(c.server.jammed, c)
	}
	c.unsent = rest
}

// send returns what the socket did not take, or nil. It closes a connection that has failed.
func (c *conn) send(data []byte) (rest []byte) {
	if len(data) == 0 {
		return nil
	}
	switch n, errno := send(c.fd, data); {
	case errno == unix.EAGAIN || errno == unix.EINTR || errno == unix.ENOBUFS:
		return data
	case errno != 0:
		c.close()
	case n < len(data):
		return data[n:]
	}
	return nil
}

// awaitNext counts the connection's memory, and arranges for what its state needs.
func (c *conn) awaitNext() {
	s := c.server
	c.inputBytes = max(c.inputBytes, cap(c.input))
	c.hold(c.inputBytes + cap(c.unsent) + len(c.name) + c.stream.heldBytes() + c.script.heldBytes() + c.txn.bytes + c.tls.heldBytes())
	switch {
	case c.user == nil && c.held > maxAnonymousBytes:
		c.dismiss(errAnonymousHoldsTooMuch)
	case len(c.unsent) > 0:
		c.want(wantWrite | c.readAheadInterest())
	case c.state == reading:
		c.want(wantRead)
	case c.state == runnable:
		s.enqueue(c)
	case c.state == closing:
		c.close()
	case c.mustNoticeHangUp():
		c.listenForHangUp()
	case c.interest&wantWrite != 0:
		c.want(wantNothing)
	}
}

func (c *conn) hold(bytes int) {
	c.server.held += bytes - c.held
	c.held = bytes
}

func (c *conn) want(interest interest) {
	if c.interest == interest {
		return
	}
	c.interest = interest
	if c.server.poller.change(c.fd, interest) != nil {
		c.close()
	}
}

// endInput lets the connection answer what it has received, after which it reads the end and closes.
// On a Unix socket the client's next write fails, so each request is either answered or known to be unsent.
func (c *conn) endInput() { _ = unix.Shutdown(c.fd, unix.SHUT_RD) }

// dismiss closes the connection, and tells the client why unless that would land inside a reply.
func (c *conn) dismiss(reason *api.Refusal) {
	c.server.noteTurnedAway(reason)
	betweenReplies := len(c.unsent) == 0 && len(c.stream.runs) == 0 && c.script == nil
	if betweenReplies && !c.inHandshake() {
		c.write(resp.AppendError(nil, reason.Error()))
	}
	c.close()
}

func (c *conn) close() {
	if !c.isOpen() {
		return
	}
	s := c.server
	c.noteLostWatch()
	c.endTLS()
	s.poller.remove(c.fd)
	_ = unix.Close(c.fd)
	s.conns[c.fd] = nil
	s.connected--
	s.core.Metrics.Connections.Dec()
	delete(s.jammed, c)
	c.forgetAnonymous()
	c.input, c.unsent, c.txn, c.tls = nil, nil, transaction{}, nil
	c.countTLSBuffers()
	switch {
	case c.state == waitingForIDs && s.core.Issuer.Cancel(&c.ids):
		c.release()
	case c.state == waitingForIDs || c.state == waiting:
		// It keeps its place and its job's memory, or clients that hang up could queue work without end.
		c.state = abandoned
		c.hold(c.script.heldBytes())
	default:
		c.release()
	}
}

func (c *conn) release() {
	c.state = closed
	c.hold(0)
	c.server.open--
	c.listener.open--
}
