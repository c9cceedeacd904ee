package respd

import "time"

const (
	// groupSize is how many connections are read, then run, then written together. A system call
	// leaves the processor's predictors cold, so commands run several times faster back to back.
	// A larger group would keep its first client waiting for no further gain.
	groupSize = 8
	// turnTime ends a turn after the request that passes it.
	turnTime = 50 * time.Microsecond
	// untimedBytes is how much input may be gathered between readings of the clock, each of which costs as much as an INCR.
	untimedBytes = 512
	// After a turn with more than lightRequests, or two in a row longer than lightTime, the next one waits in the queue.
	// A single long turn may be the fault of the machine.
	lightRequests, lightTime = 4, 25 * time.Microsecond
	// queueTime is how long the queue is served before the loop looks for other clients again.
	queueTime = 200 * time.Microsecond
)

// turn is a connection's part of a group.
type turn struct {
	conn  *conn
	fresh []byte // what it has just sent, in the server's input buffer
	end   int    // where its replies end in the server's output buffer
}

// readRoom is where the next read goes.
func (s *Server) readRoom() []byte { return s.in[len(s.in):][:roomBytes] }

// offerTurn gives a connection its turn in this round, unless its last turn was heavy.
func (s *Server) offerTurn(c *conn) {
	if c.heavy {
		s.enqueue(c)
	} else {
		s.schedule(c)
	}
}

func (s *Server) enqueue(c *conn) {
	c.mustRead, c.state = c.state == reading, scheduled
	s.queue = append(s.queue, c)
}

// serveQueue gives turns in order of arrival. They get as much time as the others have just had, or queueTime.
func (s *Server) serveQueue(othersTook time.Duration) {
	until := s.now() + max(othersTook, queueTime)
	for waiting := len(s.queue); waiting > 0 && s.now() < until; waiting-- {
		c := s.queue[0]
		if s.queue[0], s.queue = nil, s.queue[1:]; !c.isOpen() {
			continue
		}
		if c.mustRead {
			c.state = reading
		}
		s.schedule(c)
	}
	s.runTurns()
}

// schedule adds a connection to the group, with what it has sent if it needs input.
func (s *Server) schedule(c *conn) {
	var fresh int
	if c.state == reading {
		var ended bool
		if fresh, ended = c.read(); ended {
			c.close()
			return
		}
	}
	c.state = scheduled
	s.turns = append(s.turns, turn{conn: c, fresh: s.readRoom()[:fresh]})
	if s.in = s.in[:len(s.in)+fresh]; len(s.turns) == groupSize {
		s.runTurns()
	}
}

func (s *Server) runTurns() {
	sent, now := 0, s.now()
	for n := range s.turns {
		c := s.turns[n].conn
		s.outLimit, s.requests, c.lastTurn = len(s.out)+chunkBytes, 0, now
		c.run(s.turns[n].fresh)
		now = s.now()
		long := now-c.lastTurn > lightTime
		c.heavy, c.long = s.requests > lightRequests || long && c.long, long
		if s.turns[n].end = len(s.out); len(s.out) >= chunkBytes || now-c.lastTurn > turnTime || n == len(s.turns)-1 {
			s.deliver(s.turns[sent : n+1])
			sent, now = n+1, s.now()
		}
	}
	if s.held > s.limits.HeldBytes {
		s.closeLargest()
	}
	if s.tlsBytes > s.limits.TLSBytes {
		s.freeTLSBuffers()
	}
	clear(s.turns)
	s.turns, s.in = s.turns[:0], s.in[:0]
}

func (s *Server) deliver(turns []turn) {
	start := 0
	for _, turn := range turns {
		if turn.conn.isOpen() {
			turn.conn.write(s.out[start:turn.end])
		}
		if turn.conn.isOpen() {
			turn.conn.awaitNext()
		}
		start = turn.end
	}
	s.out = s.out[:0]
}
