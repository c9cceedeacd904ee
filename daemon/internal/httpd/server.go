package httpd

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/daemon/internal/core"
)

const maxHeaderBytes = 8 << 10

// Serve answers up to maxConns clients until ctx ends, and then those requests that have already been sent.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, maxConns int, log hclog.Logger) error {
	limited := &limitedListener{Listener: listener, limit: int64(maxConns)}
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ConnState: limited.noteState,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		ErrorLog: log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	if err := server.Serve(limited); ctx.Err() == nil {
		return fmt.Errorf("HTTP on %s failed: %w", listener.Addr(), err)
	}
	if limited.open.Load() > 0 {
		time.Sleep(core.LastCall)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), core.DrainLimit)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
	limited.served.Wait() // no handler may outlive the embedded etcd
	return nil
}

// limitedListener answers a client past the limit at once, where a semaphore would leave it hanging.
type limitedListener struct {
	net.Listener
	limit  int64
	open   atomic.Int64
	served sync.WaitGroup
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.open.Load() < l.limit {
			return conn, err
		}
		body, _ := json.Marshal(api.Refuse(api.BadRequest, "max number of HTTP clients reached (%d); close idle connections", l.limit))
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		_ = conn.Close()
	}
}

func (l *limitedListener) noteState(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		l.open.Add(1)
		l.served.Add(1)
	case http.StateClosed, http.StateHijacked:
		l.open.Add(-1)
		l.served.Done()
	case http.StateActive, http.StateIdle:
	}
}
