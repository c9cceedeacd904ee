package etcdtest

import (
	"context"
	"sync"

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
	return handle(ctx, request)
}
