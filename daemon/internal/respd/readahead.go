package respd

import (
	"time"

	"snowflaked/daemon/internal/users"
)

// Many clients write a whole pipeline before they read a reply. If the daemon stopped
// reading while their replies wait, neither side would ever move.
const (
	maxReadAhead = 8 << 20
	// jamLimit is how long a client past that may go without reading.
	jamLimit = 3 * time.Second
	// largeOrder is the most IDs that are still drawn for a TCP client that has closed its side.
	largeOrder = 256
)

// hasSpareMemory reports whether memory may be spent on going faster.
func (s *Server) hasSpareMemory() bool { return s.held < s.limits.HeldBytes/2 }

func (c *conn) canReadAhead() bool { return len(c.input) < maxReadAhead && c.server.hasSpareMemory() }

// readAhead takes input from a client that cannot have a turn yet.
func (c *conn) readAhead() {
	s := c.server
	if !c.canReadAhead() {
		if _, known := s.jammed[c]; !known && len(c.unsent) > 0 {
			s.jammed[c] = time.Now()
		}
		return
	}
	var fresh int
	fresh, c.inputEnded = c.read()
	c.input = append(c.input, s.readRoom()[:fresh]...)
	if fresh > 0 && c.state == reading {
		c.state = runnable
	}
}

func (c *conn) readAheadInterest() interest {
	if _, jammed := c.server.jammed[c]; jammed || c.inputEnded {
		return wantNothing
	}
	return wantRead
}

func (s *Server) closeJammed() {
	for c, since := range s.jammed {
		if time.Since(since) > jamLimit {
			s.complain("turning clients away", "one kept sending without reading its replies; use smaller pipelines")
			c.close()
		}
	}
}

// mustNoticeHangUp reports whether the connection has to read on while it waits. A Unix socket
// reports a client that has gone, but TCP shows only the end of its input, and a large order
// that nobody collects would delay everybody's. During a stop the daemon ends the input itself.
func (c *conn) mustNoticeHangUp() bool {
	return c.state == waitingForIDs && c.listener.Origin == users.Network && c.stream.count > largeOrder && c.server.stop == nil
}

func (c *conn) listenForHangUp() {
	switch {
	case c.inputEnded:
		c.close()
	case c.canReadAhead():
		c.want(wantRead)
	default:
		c.want(wantNothing)
	}
}
