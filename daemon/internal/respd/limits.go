package respd

import (
	"cmp"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/users"
)

// Limits bounds what clients can take.
type Limits struct {
	Connections int
	// NetworkConnections is the part of Connections that TCP may have. The rest is kept for the Unix socket.
	NetworkConnections int
	// Anonymous is how many connections of each listener may be without a user.
	Anonymous int
	// LoginTime is how long a TCP connection may be without a user.
	LoginTime time.Duration
	// HeldBytes is for all connections together: unread requests, unsent replies and open transactions.
	HeldBytes int
	// TLSBytes is for the buffers of crypto/tls, which grow with large records and never shrink.
	// It must hold plainBuffers for each of NetworkConnections, with a sixteenth to spare.
	TLSBytes int
	// IdleTime is how long a connection must have been silent to give way to a new one.
	IdleTime time.Duration
}

const (
	maxAnonymousBytes = 16 << 10
	// loginGrace is how long an anonymous connection is safe from being replaced by a newer one.
	// Without it, the clients of a burst would push each other out before any had logged in.
	loginGrace = time.Second
)

var (
	errTooManyAnonymous      = api.Refuse(api.NoAuth, "too many connections have not logged in, and this one was the oldest; send AUTH on connecting")
	errLoginTooLate          = api.Refuse(api.NoAuth, "this connection did not log in in time; send AUTH on connecting")
	errAnonymousHoldsTooMuch = api.Refuse(api.NoAuth, "a connection may hold %d KiB until it has logged in; send AUTH first", maxAnonymousBytes>>10)
)

func (s *Server) canTakeAnonymous(l *listener) bool {
	return len(l.anonymous) < s.limits.Anonymous || time.Since(l.anonymous[0].anonymousSince) > loginGrace
}

// hasLoginDeadline spares the Unix socket, where a monitor may ask for the status without ever logging in.
func (l *listener) hasLoginDeadline() bool { return len(l.anonymous) > 0 && l.Origin == users.Network }

func (s *Server) closeLateLogins(l *listener) {
	for l.hasLoginDeadline() && time.Since(l.anonymous[0].anonymousSince) > s.limits.LoginTime {
		l.anonymous[0].dismiss(errLoginTooLate)
	}
}

// noteAnonymous keeps the first time, so that no command wins a connection more of it.
func (c *conn) noteAnonymous() {
	if c.anonymousSince.IsZero() {
		c.anonymousSince = time.Now()
		c.listener.anonymous = append(c.listener.anonymous, c)
	}
}

func (c *conn) forgetAnonymous() {
	if !c.anonymousSince.IsZero() {
		c.anonymousSince = time.Time{}
		c.listener.anonymous = slices.DeleteFunc(c.listener.anonymous, func(other *conn) bool { return other == c })
	}
}

// closeOneIdle makes room for a client of a listener. It looks at a part of the connections each time,
// so that a crowd of refused clients costs little. TCP never takes a place from the Unix socket.
func (s *Server) closeOneIdle(l *listener) {
	const searched = 512
	now := s.now()
	for range min(searched, len(s.conns)) {
		s.idleSearch = (s.idleSearch + 1) % len(s.conns)
		c := s.conns[s.idleSearch]
		if c == nil || c.listener != l && l.Origin == users.Network {
			continue
		}
		if c.state == reading && c.held == 0 && !c.inTransaction() && now-c.lastTurn > s.limits.IdleTime {
			s.complain("closing idle connections", "the limit on connections is reached; use smaller pools")
			c.close()
			return
		}
	}
}

// freeTLSBuffers ends the connections with large buffers that have been silent longest. Each still answers what it has received.
func (s *Server) freeTLSBuffers() {
	s.complain("closing idle connections", "too many TLS clients have sent large requests; use smaller pools")
	large := slices.DeleteFunc(s.clients(), func(c *conn) bool { return c.tlsBytes <= plainBuffers })
	slices.SortFunc(large, func(a, b *conn) int { return cmp.Compare(a.lastTurn, b.lastTurn) })
	for _, c := range large {
		if s.tlsBytes <= s.limits.TLSBytes*15/16 {
			return
		}
		c.tls.ending = true
		c.countTLSBuffers()
		c.endInput()
	}
}

// closeLargest closes the connections that hold most, until there is memory to spare.
func (s *Server) closeLargest() {
	refusal := api.Refuse(api.BadRequest, "clients hold over %d MiB of unread replies and unfinished requests, and this one held most; read replies as they come", s.limits.HeldBytes>>20)
	for _, c := range slices.SortedFunc(slices.Values(s.clients()), func(a, b *conn) int { return b.held - a.held }) {
		if s.held <= s.limits.HeldBytes*3/4 || c.held == 0 {
			return
		}
		c.dismiss(refusal)
	}
}

func (s *Server) noteTurnedAway(reason *api.Refusal) {
	s.core.Metrics.Refused(reason.Code, 1)
	s.complain("turning clients away", reason.Message)
}

// complain logs each kind of trouble once a minute at most.
func (s *Server) complain(what, cause string) {
	if time.Since(s.complainedAt[what]) > time.Minute {
		s.complainedAt[what] = time.Now()
		s.log.Warn(what, "cause", cause)
	}
}
