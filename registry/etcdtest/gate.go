package etcdtest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// gate keeps calls away from a member that is being stopped abruptly:
// one that reaches its closed database panics, and takes the test's process with it.
type gate struct {
	inside sync.RWMutex
	life   context.Context
	end    context.CancelFunc
	hung   atomic.Bool
}

func (g *gate) open() {
	g.inside.Lock()
	defer g.inside.Unlock()
	g.life, g.end = context.WithCancel(context.Background())
}

// shut cancels the calls in progress and waits for them.
func (g *gate) shut() {
	g.end()
	g.inside.Lock()
	defer g.inside.Unlock()
	g.hung.Store(false)
	g.end = nil
}

func (g *gate) pass(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	g.inside.RLock()
	defer g.inside.RUnlock()
	if g.life.Err() != nil {
		return nil, status.Error(codes.Unavailable, "the member has stopped")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.life, cancel)()
	if err := g.wait(ctx); err != nil {
		return nil, err
	}
	response, err := handle(ctx, request)
	if err := g.wait(ctx); err != nil {
		return nil, err
	}
	return response, err
}

// wait holds a call for as long as the member hangs.
func (g *gate) wait(ctx context.Context) error {
	for g.hung.Load() {
		select {
		case <-ctx.Done():
			return status.Error(codes.Unavailable, "the member hung")
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func (g *gate) passStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return handle(server, gatedStream{stream, g})
}

type gatedStream struct {
	grpc.ServerStream
	gate *gate
}

func (s gatedStream) RecvMsg(message any) error {
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return s.gate.wait(s.Context())
}
