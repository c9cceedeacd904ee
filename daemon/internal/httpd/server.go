package httpd

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/daemon/internal/core"
)

const maxHeaderBytes = 8 << 10

// Serve answers up to maxConns clients until ctx ends, and then those requests that have already been sent.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, maxConns int, log hclog.Logger) error {
	limited := &limitedListener{Listener: listener, limit: maxConns, places: map[net.Conn]*place{}}
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ConnState: limited.noteState, ConnContext: limited.withPlace,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		ErrorLog: log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	if err := server.Serve(limited); ctx.Err() == nil {
		return fmt.Errorf("HTTP on %s failed: %w", listener.Addr(), err)
	}
	if limited.hasClients() {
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
