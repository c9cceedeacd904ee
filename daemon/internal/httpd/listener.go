package httpd

import (
	"container/list"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"snowflaked/api"
)

// placeGrace is how long a connection is safe after it opens, or has served a user.
// Without it, the clients of a burst would push each other out before any had been read.
const placeGrace = 100 * time.Millisecond

// limitedListener keeps to a number of connections. Past it, a new one replaces the one that has been
// quiet longest. Only a request that is being carried out for a user keeps its connection's place.
type limitedListener struct {
	net.Listener
	limit  int
	served sync.WaitGroup

	mu     sync.Mutex
	places map[net.Conn]*place
	quiet  list.List // of the places that may be taken, oldest first
}

type place struct {
	listener *limitedListener
	conn     net.Conn
	since    time.Time
	entry    *list.Element
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		for limit := time.Now().Add(2 * placeGrace); ; time.Sleep(placeGrace / 20) {
			lastTry := time.Now().After(limit)
			if l.admit(conn) {
				return conn, nil
			} else if lastTry {
				break
			}
		}
		body, _ := json.Marshal(api.Refuse(api.BadRequest, "max number of HTTP clients reached (%d), and all are in use", l.limit))
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		_ = conn.Close()
	}
}

// admit gives a connection a place, if one is free or can be taken.
func (l *limitedListener) admit(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.places) >= l.limit {
		if l.quiet.Len() == 0 {
			return false
		}
		oldest, _ := l.quiet.Front().Value.(*place)
		if time.Since(oldest.since) < placeGrace {
			return false
		}
		l.forget(oldest.conn)
		_ = oldest.conn.Close()
	}
	p := &place{listener: l, conn: conn, since: time.Now()}
	l.places[conn], p.entry = p, l.quiet.PushBack(p)
	l.served.Add(1)
	return true
}

func (l *limitedListener) forget(conn net.Conn) {
	if p := l.places[conn]; p != nil {
		l.quiet.Remove(p.entry)
		delete(l.places, conn)
	}
}

func (l *limitedListener) noteState(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state == http.StateClosed || state == http.StateHijacked {
		l.forget(conn)
		l.served.Done()
	} else if p := l.places[conn]; p != nil {
		l.quiet.MoveToBack(p.entry)
	}
}

func (l *limitedListener) hasClients() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.places) > 0
}

type placeKey struct{}

func (l *limitedListener) withPlace(ctx context.Context, conn net.Conn) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return context.WithValue(ctx, placeKey{}, l.places[conn])
}

// keepingPlace runs work while the request's connection cannot be replaced. If it already has been, work is not run.
func keepingPlace(r *http.Request, work func()) {
	p, _ := r.Context().Value(placeKey{}).(*place)
	if p.setBusy(true) {
		defer p.setBusy(false)
		work()
	}
}

func (p *place) setBusy(busy bool) (hasPlace bool) {
	l := p.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	l.quiet.Remove(p.entry)
	if hasPlace = l.places[p.conn] == p; hasPlace && !busy {
		p.since, p.entry = time.Now(), l.quiet.PushBack(p)
	}
	return hasPlace
}
