package respd

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A handshake blocks and computes, so it runs in a goroutine on a copy of the socket.
// After it the loop owns the socket again, and crypto/tls only converts bytes in memory.

const (
	maxHandshakeBytes = 32 << 10
	recordHeaderBytes = 5
	// plainBuffers is about what a handshake and short requests leave in crypto/tls.
	plainBuffers = 4 << 10
)

var errHandshakeTooLong = errors.New("the handshake is too long")

// tlsSession is the encryption of one connection.
type tlsSession struct {
	conn      *tls.Conn
	transport transport
	ending    bool // its buffers are about to be freed
}

// transport is what crypto/tls takes for the network.
type transport struct {
	net.Conn
	handshake io.Reader // nil once the handshake is over
	in, out   []byte

	header   [recordHeaderBytes]byte // of the record being read
	position int                     // in that record
	// handshakeBytes and largestRoom are about the sizes of crypto/tls's two buffers.
	handshakeBytes, largestRoom int
}

// Read never passes the end of a record. Given more, crypto/tls would double its buffer,
// and a handshake would take in requests that the poller could not see.
func (t *transport) Read(room []byte) (n int, err error) {
	t.largestRoom = max(t.largestRoom, len(room))
	if t.position < recordHeaderBytes {
		n, err = t.receive(room[:min(len(room), recordHeaderBytes-t.position)])
		copy(t.header[t.position:], room[:n])
	} else {
		n, err = t.receive(room[:min(len(room), t.recordBytes()-t.position)])
	}
	if t.position += n; t.position == t.recordBytes() {
		t.position = 0
	}
	return n, err
}

func (t *transport) recordBytes() int {
	return recordHeaderBytes + int(binary.BigEndian.Uint16(t.header[3:]))
}

func (t *transport) receive(room []byte) (int, error) {
	if t.handshake != nil {
		return t.handshake.Read(room)
	}
	if len(t.in) == 0 {
		return 0, os.ErrDeadlineExceeded // the one error after which crypto/tls can read on
	}
	n := copy(room, t.in)
	t.in = t.in[n:]
	return n, nil
}

func (t *transport) Write(data []byte) (int, error) {
	if t.handshake != nil {
		return t.Conn.Write(data)
	}
	t.out = append(t.out, data...)
	return len(data), nil
}

// shakeHands closes the file, whether it succeeds or not.
func shakeHands(file *os.File, config *tls.Config) (*tlsSession, error) {
	socket, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	limited := &io.LimitedReader{R: socket, N: maxHandshakeBytes}
	session := &tlsSession{transport: transport{Conn: socket, handshake: limited}}
	session.conn = tls.Server(&session.transport, config)
	if err := session.conn.Handshake(); err != nil {
		if limited.N == 0 {
			return nil, errHandshakeTooLong
		}
		return nil, err
	}
	session.transport.handshake, session.transport.handshakeBytes = nil, maxHandshakeBytes-int(limited.N)
	return session, nil
}

// decrypt leaves no whole record inside crypto/tls, where the poller could not see it.
// So room must hold the records given, and one more that began earlier.
func (t *tlsSession) decrypt(records, room []byte) (n int, ended bool) {
	t.transport.in = records
	for n < len(room) {
		more, err := t.conn.Read(room[n:])
		n += more
		if err != nil {
			return n, !errors.Is(err, os.ErrDeadlineExceeded)
		}
	}
	return n, true
}

func (t *tlsSession) heldBytes() int {
	if t == nil {
		return 0
	}
	return cap(t.transport.out)
}

func (c *conn) inHandshake() bool { return c.listener.TLS != nil && c.tls == nil }

func (c *conn) startHandshake() {
	s, config := c.server, c.listener.TLS
	fd, err := unix.FcntlInt(uintptr(c.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		s.complain("cannot accept connections", err.Error())
		c.close()
		return
	}
	var session *tlsSession
	c.wait(waiting, func(c *conn) { c.finishHandshake(session, err) })
	s.calls.Go(func() {
		session, err = shakeHands(os.NewFile(uintptr(fd), "tcp"), config)
		c.wake()
	})
}

func (c *conn) finishHandshake(session *tlsSession, err error) {
	if err != nil {
		if !errors.Is(err, io.EOF) { // a probe that only connects
			c.server.complain("a TLS handshake failed", err.Error())
		}
		c.state = closing
		return
	}
	c.tls = session
	tuneTCP(c.fd) // net.FileConn has put in its own settings
}

func (c *conn) readTLS(room []byte) (fresh int, ended bool) {
	records := c.server.tlsIn
	n, ended := readSocket(c.fd, records)
	fresh, last := c.tls.decrypt(records[:n], room)
	if last {
		c.endInput()
	}
	c.countTLSBuffers()
	return fresh, ended
}

func (c *conn) countTLSBuffers() {
	size := 0
	if t := c.tls; t != nil && !t.ending {
		if size = t.transport.handshakeBytes + t.transport.largestRoom; size <= 2*plainBuffers {
			size = plainBuffers
		}
	}
	c.server.tlsBytes, c.tlsBytes = c.server.tlsBytes+size-c.tlsBytes, size
}

// encrypt returns records that are valid until its next call on any connection.
func (c *conn) encrypt(replies []byte) []byte {
	s, transport := c.server, &c.tls.transport
	transport.out = append(s.tlsOut[:0], transport.out...) // what crypto/tls had to say while reading
	if len(replies) > 0 {
		_, _ = c.tls.conn.Write(replies) // fails only after a bad record, which has ended the input
	}
	s.tlsOut, transport.out = transport.out, nil
	return s.tlsOut
}

// endTLS interrupts a handshake, or tells the client that no reply was cut off.
func (c *conn) endTLS() {
	switch {
	case c.inHandshake():
		_ = unix.Shutdown(c.fd, unix.SHUT_RDWR)
	case c.tls != nil && len(c.unsent) == 0:
		_ = c.tls.conn.CloseWrite()
		if farewell := c.encrypt(nil); len(farewell) > 0 {
			_, _ = send(c.fd, farewell)
		}
	}
}
