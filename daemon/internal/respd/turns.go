package respd

// groupSize is how many connections are read, then run, then written together. A system call
// leaves the processor's predictors cold, so commands run several times faster back to back.
// A larger group would keep its first client waiting for no further gain.
const groupSize = 8

// turn is a connection's part of a group.
type turn struct {
	conn  *conn
	fresh []byte // what it has just sent, in the server's input buffer
	end   int    // where its replies end in the server's output buffer
}

// readRoom is where the next read goes.
func (s *Server) readRoom() []byte { return s.in[len(s.in):][:roomBytes] }

// schedule gives a connection a turn, with the n bytes just read into readRoom.
func (s *Server) schedule(c *conn, n int) {
	c.state = scheduled
	s.turns = append(s.turns, turn{conn: c, fresh: s.readRoom()[:n]})
	if s.in = s.in[:len(s.in)+n]; len(s.turns) == groupSize {
		s.runTurns()
	}
}

func (s *Server) runTurns() {
	sent := 0
	for n := range s.turns {
		s.outLimit = len(s.out) + chunkBytes
		s.turns[n].conn.run(s.turns[n].fresh)
		if s.turns[n].end = len(s.out); len(s.out) >= chunkBytes || n == len(s.turns)-1 {
			s.deliver(s.turns[sent : n+1])
			sent = n + 1
		}
	}
	if s.held > s.limits.HeldBytes {
		s.closeLargest()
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
