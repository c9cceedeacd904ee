package respd

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/api"
	"snowflaked/api/resp"
)

const (
	acceptsPerTurn = 64
	acceptPause    = 50 * time.Millisecond
)

func (s *Server) accept(knocked bool) {
	if !s.acceptAt.IsZero() && time.Now().After(s.acceptAt) && s.poller.change(s.listener.FD, wantRead) == nil {
		s.acceptAt = time.Time{}
	}
	for n := 0; knocked && n < acceptsPerTurn; n++ {
		fd, _, err := unix.Accept(s.listener.FD)
		switch {
		case err == nil:
			s.admit(fd)
		case errors.Is(err, unix.EAGAIN):
			return
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED):
			// The listener stays readable, so without a pause this would spin.
			s.complain("cannot accept connections", err.Error())
			s.acceptAt = time.Now().Add(acceptPause)
			_ = s.poller.change(s.listener.FD, wantNothing)
			return
		}
	}
}

func (s *Server) admit(fd int) {
	var refusal *api.Refusal
	if s.open >= s.limits.Connections {
		refusal = api.Refuse(api.BadRequest, "max number of clients reached (%d); close idle connections", s.limits.Connections)
	} else if err := s.watch(fd); err != nil {
		refusal = api.Refuse(api.BadRequest, "cannot take another connection (%v); close idle ones", err)
	}
	if refusal != nil {
		s.turnAway(fd, refusal)
		_ = unix.Close(fd)
		return
	}
	s.lastID++
	s.conns = append(s.conns, make([]*conn, max(fd+1-len(s.conns), 0))...)
	s.conns[fd] = newConn(s, fd, s.lastID)
	s.open, s.connected = s.open+1, s.connected+1
	s.core.Metrics.Connections.Inc()
}

func (s *Server) turnAway(fd int, refusal *api.Refusal) {
	s.core.Metrics.Refused(refusal.Code, 1)
	s.complain("turning clients away", refusal.Message)
	_, _ = send(fd, resp.AppendError(nil, refusal.Error()))
}

// shed closes the connections that hold most, until there is room to spare.
func (s *Server) shed() {
	refusal := api.Refuse(api.BadRequest, "clients hold over %d MiB of unread replies and unfinished requests, and this one held most; read replies as they come", s.limits.HeldBytes>>20)
	for _, c := range slices.SortedFunc(slices.Values(s.clients()), func(a, b *conn) int { return b.held - a.held }) {
		if s.held <= s.limits.HeldBytes*3/4 || c.held == 0 {
			return
		}
		if c.betweenReplies() {
			s.turnAway(c.fd, refusal)
		} else {
			s.complain("turning clients away", refusal.Message)
		}
		c.close()
	}
}

// complain logs an overload once a minute at most.
func (s *Server) complain(what, cause string) {
	if time.Since(s.complainedAt) > time.Minute {
		s.complainedAt = time.Now()
		s.log.Warn(what, "cause", cause)
	}
}
