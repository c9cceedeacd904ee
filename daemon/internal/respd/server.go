// Package respd serves the Redis protocol from one event loop.
//
// A connection runs one command at a time, so its replies keep their order. A command that has
// to wait parks the connection and never the loop. Each turn yields one chunk of output at most,
// so no client starves another, and nothing more is run for a client that does not read.
package respd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/counter"
)

const (
	readBytes  = 16 << 10
	chunkBytes = 32 << 10
	// A client that has just connected gets this long to send its request when the daemon stops.
	lastCall = 50 * time.Millisecond
	// DrainLimit is how long a stop waits for requests in flight.
	DrainLimit = 3 * time.Second
	// While a deadline is pending the loop looks at the time this often.
	deadlineCheckMs = 10
)

// Listener is a listening socket, which stays the caller's to close.
type Listener struct {
	FD int
	// Inherited is set if the socket outlives the daemon, and so should go on queueing clients for the next.
	Inherited bool
}

// Limits bounds what clients can take.
type Limits struct {
	Connections int
	// HeldBytes is for all connections together: unread requests, unsent replies and open transactions.
	HeldBytes int
}

type interest uint8

const (
	wantNothing interest = iota
	wantRead
	wantWrite
)

type event struct {
	fd               int
	readable, hungUp bool
}

// Server belongs to the goroutine that calls Serve, apart from Ping.
type Server struct {
	core     *core.Core
	log      hclog.Logger
	limits   Limits
	listener Listener
	poller   *poller
	// calls ends when the server does, and with it whatever it runs in the background.
	calls context.Context

	conns     []*conn // by descriptor
	connected int
	open      int // includes closed connections whose work is still under way
	parked    int
	held      int
	lastID    int64
	runnable  []*conn
	jammed    []*conn
	jobs      []*counter.Job
	turns     []turn
	in, out   []byte
	outLimit  int // where the running connection's chunk of out ends
	requests  parser

	acceptAt           time.Time // when to listen again after running out of descriptors
	complainedAt       time.Time
	lastCallAt, stopAt time.Time

	bell  [2]int // a pipe that wakes the loop
	pong  chan struct{}
	mu    sync.Mutex
	woken []*conn
	ended bool
}

// New returns a server, which answers nobody until Serve.
func New(listener Listener, core *core.Core, limits Limits, log hclog.Logger) (_ *Server, err error) {
	s := &Server{
		core: core, log: log, limits: limits, listener: listener, pong: make(chan struct{}, 1),
		in: make([]byte, 0, groupSize*readBytes), out: make([]byte, 0, 3*chunkBytes),
	}
	if s.poller, err = newPoller(); err == nil {
		err = unix.Pipe(s.bell[:])
	}
	if err == nil {
		err = errors.Join(s.watch(s.bell[0]), unix.SetNonblock(s.bell[1], true), s.watch(listener.FD))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up the event loop: %w", err)
	}
	return s, nil
}

func (s *Server) watch(fd int) error {
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	return s.poller.add(fd)
}

// Serve answers clients until ctx ends, and then those requests that have already been sent.
func (s *Server) Serve(ctx context.Context) (err error) {
	var endCalls context.CancelFunc
	s.calls, endCalls = context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	defer s.end()
	defer context.AfterFunc(ctx, func() { s.wake(nil) })()
	var events []event
	var backlog []*conn
	for s.stopAt.IsZero() || s.draining() {
		if events, err = s.poller.wait(events[:0], s.timeoutMs(), s.parked == 0); err != nil {
			return fmt.Errorf("the event loop failed: %w", err)
		}
		backlog, s.runnable = s.runnable, backlog[:0]
		var knocked, stopping bool
		for _, event := range events {
			switch {
			case event.fd == s.listener.FD:
				knocked = true
			case event.fd == s.bell[0]:
				s.answerBell()
				stopping = ctx.Err() != nil
			case s.conns[event.fd] != nil:
				s.conns[event.fd].onEvent(event)
			}
		}
		for _, c := range backlog {
			c.runnable = false
			s.schedule(c, 0)
		}
		clear(backlog)
		s.runTurns()
		if len(s.jobs) > 0 { // together, so that they share a transaction
			s.core.Counters.Submit(s.jobs...)
			clear(s.jobs)
			s.jobs = s.jobs[:0]
		}
		s.closeJammed()
		// Last, so that no event above can be mistaken for one of a new owner of its descriptor.
		switch {
		case !s.stopAt.IsZero():
		case stopping:
			s.beginStop()
		default:
			s.accept(knocked)
		}
	}
	return nil
}

func (s *Server) timeoutMs() int {
	switch {
	case len(s.runnable) > 0:
		return 0
	case !s.stopAt.IsZero() || !s.acceptAt.IsZero() || len(s.jammed) > 0:
		return deadlineCheckMs
	}
	return -1
}

// wake resumes a parked connection, or with nil only the loop. Any goroutine may call it.
func (s *Server) wake(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.woken = append(s.woken, c); len(s.woken) == 1 && !s.ended {
		_, _ = unix.Write(s.bell[1], []byte{0}) // the pipe holds one byte at most
	}
}

func (s *Server) answerBell() {
	_, _ = unix.Read(s.bell[0], s.readRoom())
	s.mu.Lock()
	woken := s.woken
	s.woken = make([]*conn, 0, len(woken))
	s.mu.Unlock()
	for _, c := range woken {
		if c != nil {
			c.resume()
		}
	}
	select {
	case s.pong <- struct{}{}:
	default:
	}
}

// Ping returns nil once the loop has come round.
func (s *Server) Ping(ctx context.Context) error {
	select {
	case <-s.pong:
	default:
	}
	s.wake(nil)
	select {
	case <-s.pong:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) beginStop() {
	s.lastCallAt, s.stopAt = time.Now().Add(lastCall), time.Now().Add(DrainLimit)
	s.poller.remove(s.listener.FD)
	// Nobody would answer a client left in the queue, so refuse new ones and take those in.
	if !s.listener.Inherited && unix.Shutdown(s.listener.FD, unix.SHUT_RD) == nil {
		for fd, _, err := unix.Accept(s.listener.FD); err == nil; fd, _, err = unix.Accept(s.listener.FD) {
			s.admit(fd)
		}
	}
}

// draining reports whether a stop has anything left to wait for.
func (s *Server) draining() bool {
	now := time.Now()
	if !s.lastCallAt.IsZero() && now.After(s.lastCallAt) {
		s.lastCallAt = time.Time{}
		// From here a client's write fails, so each request is either answered or known to be unsent.
		for _, c := range s.clients() {
			_ = unix.Shutdown(c.fd, unix.SHUT_RD)
		}
	}
	return s.connected > 0 && now.Before(s.stopAt)
}

func (s *Server) clients() []*conn {
	return slices.DeleteFunc(slices.Clone(s.conns), func(c *conn) bool { return c == nil })
}

func (s *Server) end() {
	for _, c := range s.clients() {
		c.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.poller.close()
	_, _ = unix.Close(s.bell[0]), unix.Close(s.bell[1])
}
