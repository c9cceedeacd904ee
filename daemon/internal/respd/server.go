// Package respd serves the Redis protocol from one event loop.
//
// A connection runs one command at a time, so its replies keep their order. A command that has
// to wait suspends the connection and never the loop. A turn is bounded in time and in output,
// and clients with long turns queue behind those with short ones, so none stalls another.
// Nothing more is run for a client that does not read.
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
	"snowflaked/daemon/internal/users"
)

const (
	readBytes = 16 << 10
	// roomBytes holds what one read can yield: with TLS, also the whole of a record that began earlier.
	roomBytes  = 3 * readBytes
	chunkBytes = 32 << 10
	// While a deadline is pending the loop looks at the time this often.
	deadlineCheckMs = 10
)

// Config is what a Server needs.
type Config struct {
	Listeners []Listener
	Core      *core.Core
	// Users, if nil, lets every client do everything.
	Users  *users.File
	Limits Limits
	// WatchFile is a path at which one server tells the next that clients may have lost a WATCH.
	WatchFile string
	Log       hclog.Logger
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

// Server belongs to the goroutine that calls Serve, apart from Ping and Wake.
type Server struct {
	core      *core.Core
	log       hclog.Logger
	limits    Limits
	listeners []*listener
	poller    *poller
	usersFile *users.File
	users     *users.Table // the reading of the file by which the connections were last judged

	calls       sync.WaitGroup // work off the loop
	callContext context.Context

	conns      []*conn // by descriptor
	connected  int
	open       int // includes abandoned connections
	held       int
	lastID     int64
	tlsBytes   int                 // in the buffers of TLS sessions
	idleSearch int                 // the descriptor at which the search for an idle connection goes on
	queue      []*conn             // those that wait for a turn behind the light ones
	jammed     map[*conn]time.Time // since when each has neither read nor been read from
	jobs       []*counter.Job
	turns      []turn
	in, out    []byte
	outLimit   int     // where the running connection's chunk of out ends
	request    request // the one being run
	requests   int     // how many the running connection has made in this turn

	started       time.Time
	keyspace      keyspace
	lostWatches   lostWatches
	tlsIn, tlsOut []byte
	complainedAt  map[string]time.Time
	stop          *stop // nil until the server begins to stop

	wakePipe [2]int
	pong     chan struct{}
	mu       sync.Mutex
	woken    []*conn
	ended    bool
}

// New returns a server, which answers nobody until Serve.
func New(config Config) (_ *Server, err error) {
	s := &Server{
		core: config.Core, log: config.Log, limits: config.Limits, usersFile: config.Users, users: config.Users.Table(),
		in: make([]byte, 0, groupSize*roomBytes), out: make([]byte, 0, 3*chunkBytes), tlsIn: make([]byte, readBytes),
		jammed: map[*conn]time.Time{}, complainedAt: map[string]time.Time{}, pong: make(chan struct{}, 1),
		lostWatches: lostWatches{file: config.WatchFile}, started: time.Now(),
	}
	if s.poller, err = newPoller(); err == nil {
		err = unix.Pipe(s.wakePipe[:])
	}
	if err == nil {
		err = errors.Join(s.addToPoller(s.wakePipe[0]), unix.SetNonblock(s.wakePipe[1], true))
		for _, l := range config.Listeners {
			s.listeners = append(s.listeners, &listener{Listener: l})
			err = errors.Join(err, s.addToPoller(l.FD))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up the event loop: %w", err)
	}
	return s, nil
}

// now is the server's age, which is cheaper to read and to keep than the time.
func (s *Server) now() time.Duration { return time.Since(s.started) }

func (s *Server) addToPoller(fd int) error {
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	return s.poller.add(fd)
}

// Serve answers clients until ctx ends, and then those requests that have already been sent.
func (s *Server) Serve(ctx context.Context) (err error) {
	var endCalls context.CancelFunc
	s.callContext, endCalls = context.WithCancel(context.WithoutCancel(ctx))
	s.lostWatches.inherit()
	defer s.lostWatches.handOver()
	defer s.calls.Wait()
	defer endCalls()
	defer s.end()
	defer context.AfterFunc(ctx, s.Wake)()
	var events []event
	for s.stop == nil || s.drain() {
		if events, err = s.poller.wait(events[:0], s.timeoutMs()); err != nil {
			return fmt.Errorf("the event loop failed: %w", err)
		}
		if table := s.usersFile.Table(); table != s.users {
			s.applyUsers(table)
		}
		began := s.now()
		woken := s.handle(events)
		if s.runTurns(); len(s.queue) > 0 {
			s.serveQueue(s.now() - began)
		}
		if len(s.jobs) > 0 {
			s.submitJobs()
		}
		if len(s.jammed) > 0 {
			s.closeJammed()
		}
		// Last, so that no event above can be mistaken for one of a new owner of its descriptor.
		switch {
		case s.stop != nil:
		case woken && ctx.Err() != nil:
			s.beginStop()
		default:
			for _, l := range s.listeners {
				if l.hasClients || l.hasDeadline() {
					s.closeLateLogins(l)
					s.accept(l)
				}
			}
		}
	}
	return nil
}

// handle passes events on, and reports whether another goroutine woke the loop.
func (s *Server) handle(events []event) (woken bool) {
	for _, event := range events {
		switch {
		case event.fd < len(s.conns) && s.conns[event.fd] != nil:
			s.conns[event.fd].onEvent(event)
		case event.fd == s.wakePipe[0]:
			s.resumeWoken()
			woken = true
		default:
			for _, l := range s.listeners {
				l.hasClients = l.hasClients || l.FD == event.fd
			}
		}
	}
	return woken
}

// submitJobs hands over a round's jobs together, so that they share a transaction.
func (s *Server) submitJobs() {
	s.core.Counters.Submit(s.jobs...)
	clear(s.jobs)
	s.jobs = s.jobs[:0]
}

func (s *Server) timeoutMs() int {
	if len(s.queue) > 0 {
		return 0
	}
	pending := s.stop != nil || len(s.jammed) > 0
	for _, l := range s.listeners {
		pending = pending || l.hasDeadline()
	}
	if pending {
		return deadlineCheckMs
	}
	return -1
}

// Wake makes the loop come round, and so notice a reload of the users file.
func (s *Server) Wake() { s.wake(nil) }

// wake resumes a waiting connection, or with nil only the loop. Any goroutine may call it.
func (s *Server) wake(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.woken = append(s.woken, c); len(s.woken) == 1 && !s.ended {
		_, _ = unix.Write(s.wakePipe[1], []byte{0}) // the pipe holds one byte at most
	}
}

func (s *Server) resumeWoken() {
	_, _ = unix.Read(s.wakePipe[0], s.readRoom())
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
	s.Wake()
	select {
	case <-s.pong:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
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
	_, _ = unix.Close(s.wakePipe[0]), unix.Close(s.wakePipe[1])
}
