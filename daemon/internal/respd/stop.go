package respd

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/daemon/internal/core"
)

// transactionGrace is how long a stop lets open watches and transactions finish. Some clients
// reconnect silently, and would send their EXEC to the next daemon without its WATCH.
const transactionGrace = 2 * time.Second

// stop is the progress of a server that is stopping.
type stop struct {
	began        time.Time
	lastCallOver bool
	stillSending []*conn // those whose input has not been ended
}

func (s *Server) beginStop() {
	s.stop = &stop{began: time.Now()}
	for _, l := range s.listeners {
		s.poller.remove(l.FD)
		// Nobody would answer a client left in the queue, so refuse new ones and take those in.
		if !l.Inherited && unix.Shutdown(l.FD, unix.SHUT_RD) == nil {
			for fd, peer, err := unix.Accept(l.FD); err == nil; fd, peer, err = unix.Accept(l.FD) {
				s.admit(l, fd, peer)
			}
		}
	}
	s.stop.stillSending = s.clients()
}

// drain ends the input of the clients whose time is up, and reports whether anything is left to wait for.
func (s *Server) drain() bool {
	elapsed := time.Since(s.stop.began)
	if elapsed > core.LastCall {
		s.stop.lastCallOver = true
		s.stop.stillSending = slices.DeleteFunc(s.stop.stillSending, func(c *conn) bool {
			if !c.isOpen() {
				return true
			}
			if c.inTransaction() && elapsed < transactionGrace {
				return false
			}
			c.endInput()
			return true
		})
	}
	return s.connected > 0 && elapsed < core.DrainLimit
}

// tooLateToWatch reports whether a first WATCH might be acknowledged and then lost with the connection.
func (c *conn) tooLateToWatch() bool {
	stop := c.server.stop
	return stop != nil && stop.lastCallOver && !c.inTransaction()
}
