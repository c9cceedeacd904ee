package respd

import (
	"crypto/tls"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/users"
)

const (
	acceptsPerTurn = 16
	acceptPause    = 50 * time.Millisecond
)

// Listener is a listening socket, which stays the caller's to close.
type Listener struct {
	FD     int
	Origin users.Origin
	// Inherited is set if the socket outlives the daemon, and so should go on queueing clients for the next.
	Inherited bool
	// TLS, if set, is required of every client.
	TLS *tls.Config
}

type listener struct {
	Listener
	open        int     // its share of the server's open
	anonymous   []*conn // those that have not logged in, oldest first
	hasClients  bool    // the poller has just reported some in its queue
	pausedUntil time.Time
}

func (l *listener) hasDeadline() bool { return !l.pausedUntil.IsZero() || l.hasLoginDeadline() }

// errTooManyClients has Redis's exact text, which redis-py takes for a connection error.
var errTooManyClients = api.Refuse(api.BadRequest, "max number of clients reached")

func (s *Server) accept(l *listener) {
	if !l.pausedUntil.IsZero() && time.Now().After(l.pausedUntil) && s.poller.change(l.FD, wantRead) == nil {
		l.pausedUntil = time.Time{}
	}
	if !l.hasClients {
		return
	}
	l.hasClients = false
	for range acceptsPerTurn {
		if !s.canTakeAnonymous(l) {
			s.pause(l)
			return
		}
		fd, peer, err := unix.Accept(l.FD)
		switch {
		case err == nil:
			s.admit(l, fd, peer)
		case errors.Is(err, unix.EAGAIN):
			return
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED):
			s.complain("cannot accept connections", err.Error())
			s.pause(l)
			return
		}
	}
}

// pause leaves clients in the kernel's queue. The listener stays readable, so the loop would spin otherwise.
func (s *Server) pause(l *listener) {
	l.pausedUntil = time.Now().Add(acceptPause)
	_ = s.poller.change(l.FD, wantNothing)
}

func (s *Server) admit(l *listener, fd int, peer unix.Sockaddr) {
	if len(l.anonymous) >= s.limits.Anonymous {
		l.anonymous[0].dismiss(errTooManyAnonymous)
	}
	if refusal := s.register(l, fd); refusal != nil {
		s.noteTurnedAway(refusal)
		if l.TLS == nil {
			_, _ = send(fd, resp.AppendError(nil, refusal.Error()))
		}
		_ = unix.Close(fd)
		return
	}
	s.lastID++
	c := newConn(s, l, fd, s.lastID)
	c.address = addressOf(peer)
	s.conns = append(s.conns, make([]*conn, max(fd+1-len(s.conns), 0))...)
	s.conns[fd] = c
	s.open++
	l.open++
	s.connected++
	s.core.Metrics.Connections.Inc()
	c.txn.mayBeResumed = l.Origin == users.Network || s.lostWatches.isRecent()
	c.logOut()
	if l.TLS != nil {
		c.startHandshake()
	}
}

// register gives a new socket to the poller, if there is room for it.
func (s *Server) register(l *listener, fd int) *api.Refusal {
	fromNetwork := l.Origin == users.Network
	isFull := func() bool {
		return s.open >= s.limits.Connections || fromNetwork && l.open >= s.limits.NetworkConnections
	}
	if isFull() {
		s.closeOneIdle(l)
	}
	if isFull() {
		return errTooManyClients
	}
	if fromNetwork {
		tuneTCP(fd)
	}
	if err := s.addToPoller(fd); err != nil {
		return api.Refuse(api.BadRequest, "cannot take another connection (%v); close idle ones", err)
	}
	return nil
}

// tuneTCP sends replies without delay, and frees the connection of a vanished host after a minute.
// It can fail only for a connection that is already broken, which the first read shows.
func tuneTCP(fd int) {
	const idleSeconds, probeSeconds, probes = 30, 10, 3
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, tcpKeepIdle, idleSeconds)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, probeSeconds)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, probes)
}

func addressOf(peer unix.Sockaddr) netip.AddrPort {
	switch peer := peer.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(peer.Addr), uint16(peer.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(peer.Addr).Unmap(), uint16(peer.Port))
	default:
		return netip.AddrPort{}
	}
}

// peer says where the client is, for the log.
func (c *conn) peer() string {
	if c.address.IsValid() {
		return c.address.Addr().String()
	}
	return "the Unix socket"
}
