package respd

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Many clients write a whole pipeline before they read a reply. If the daemon stopped
// reading while their replies wait, neither side would ever move.
const (
	maxReadAhead = 8 << 20
	// jamLimit is how long a client past that may go without reading.
	jamLimit = 3 * time.Second
)

// roomy reports whether memory may be spent on going faster.
func (s *Server) roomy() bool { return s.held < s.limits.HeldBytes/2 }

// readAhead takes input from a client whose replies are waiting to be sent.
func (c *conn) readAhead() {
	s := c.server
	if len(c.input) >= maxReadAhead || !s.roomy() {
		if c.jammedAt = time.Now(); !c.listed {
			c.listed, s.jammed = true, append(s.jammed, c)
		}
		return
	}
	room := s.readRoom()
	switch n, errno := receive(c.fd, room); {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0 || n == 0:
		c.sentAll = true
	default:
		c.input, c.backlog = append(c.input, room[:n]...), true
	}
}

func (s *Server) closeJammed() {
	s.jammed = slices.DeleteFunc(s.jammed, func(c *conn) bool {
		if !c.jammedAt.IsZero() && !c.closed && time.Since(c.jammedAt) > jamLimit {
			s.complain("turning clients away", "one kept sending without reading its replies; use smaller pipelines")
			c.close()
		}
		c.listed = !c.jammedAt.IsZero() && !c.closed
		return !c.listed
	})
}
