package member

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"

	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/retry"
)

// listen answers on the Raft port, before there is a server and whatever becomes of it.
func (p *process) listen(ctx context.Context) error {
	var listener net.Listener
	if !(retry.Pace{First: 50 * time.Millisecond, Most: time.Second}).Until(ctx, func() bool {
		var err error
		// Raft needs a write to a member that is gone to fail.
		if listener, err = transport.NewListenerWithOpts(listenAddress(p.Address, 1), "http", transport.WithTimeout(0, rafthttp.DefaultConnWriteTimeout)); err != nil {
			p.wait("cannot listen: %v", err)
		}
		return err == nil
	}) {
		return ctx.Err()
	}
	p.listened = time.Now()
	mux := http.NewServeMux()
	mux.Handle("POST "+peers.HelloPath, p.answer(func(context.Context, peers.Request) error { return nil }))
	mux.Handle("POST "+peers.AwaitPath, p.answer(p.awaitChange))
	mux.Handle("POST "+peers.JoinPath, p.answer(p.withServer(p.admit)))
	mux.Handle("POST "+peers.RemovePath, p.answer(p.withServer(p.remove)))
	mux.Handle("POST "+peers.DefragmentPath, p.answer(p.withServer(p.defragment)))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if running := p.running.Load(); running != nil {
			running.raft.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	const handshakeTime = 10 * time.Second
	// A host with another key is told so on its own side. Here it would fill the log.
	server := &http.Server{Handler: mux, ReadHeaderTimeout: handshakeTime, IdleTimeout: 2 * peers.AwaitTime, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(tls.NewListener(listener, p.secure)) }() // it ends with the process
	return nil
}

// answer replies with the member's hello once act has succeeded.
func (p *process) answer(act func(context.Context, peers.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request peers.Request
		body, err := io.ReadAll(io.LimitReader(r.Body, peers.MaxMessageBytes))
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err == nil {
			err = act(r.Context(), request)
		}
		if err != nil && !errors.Is(err, errDismissed) {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		hello, _ := p.hello(request.From)
		hello.Dismissed = err != nil
		_ = json.NewEncoder(w).Encode(hello) // the caller has gone
	}
}

func (p *process) awaitChange(ctx context.Context, request peers.Request) error {
	if hello, changed := p.hello(""); hello.Serial == request.Seen {
		retry.SleepOrWake(ctx, peers.AwaitTime, changed)
	}
	return nil
}

// withServer runs one change at a time, on a member that votes.
func (p *process) withServer(change func(context.Context, *etcdserver.EtcdServer, peers.Request) error) func(context.Context, peers.Request) error {
	return func(ctx context.Context, request peers.Request) error {
		p.changing.Lock()
		defer p.changing.Unlock()
		if hello, _ := p.hello(""); !hello.Healthy {
			return errors.New("the member that was asked has no leader; try again")
		}
		ctx, cancel := context.WithTimeout(ctx, changeTime)
		defer cancel()
		return change(ctx, p.running.Load().server, request)
	}
}
