package clustertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// pacedClock is the host's clock until it is first advanced. From then on it moves only when told to.
type pacedClock struct {
	system clockguard.Clock
	held   *clockguard.Reading
}

func newPacedClock() *pacedClock { return &pacedClock{system: clockguard.SystemClock()} }

func (c *pacedClock) Read() clockguard.Reading {
	if c.held != nil {
		return *c.held
	}
	return c.system.Read()
}

func (c *pacedClock) advance(d time.Duration) {
	now := c.Read()
	c.held = &clockguard.Reading{WallNs: now.WallNs + int64(d), Mono: now.Mono + d}
}

// bareHost is a real keeper, issuer and state directory with no sockets, for tests that need a thousand.
type bareHost struct {
	*keeper.Keeper
	dir   *statedir.Dir
	clock *pacedClock
}

// bareStore is a connection to etcd, and what the keeper sees of it.
type bareStore struct {
	keeper.Store
	connection *registry.Registry
}

func direct(connection *registry.Registry) bareStore { return bareStore{connection, connection} }

// newBareHost has the daemon's default settings, a name of its own and an empty state. The caller closes its dir.
func newBareHost(t testing.TB, root string, number int, store bareStore, clock *pacedClock, datacenters, workers record.Ranges) *bareHost {
	t.Helper()
	name := fmt.Sprintf("host-%04d", number)
	dir, err := statedir.OpenDir(filepath.Join(root, name), "")
	check(t, err)
	state, err := statedir.Load(dir, clock)
	check(t, err)
	store.connection.NewIdentity() // an earlier host may have used it
	watch := clockguard.NewWatch(clock)
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	kept, err := keeper.New(keeper.Config{
		Settings: keeper.Settings{Slots: 1, LeaseTTL: daemon.DefaultLeaseTTL, Datacenters: datacenters, Workers: workers},
		Store:    store.Store, Detector: keeper.NewLossDetector(store.connection, time.Now), State: state, Flush: state.Flush, Watch: watch, Rand: random, Log: hclog.NewNullLogger(),
		Issuer: issuer.New(issuer.Config{Watch: watch, State: state, Rand: random, Stepped: func() {}}),
		Self:   record.Holder{Host: name, PID: number, Version: "test"},
	})
	check(t, err)
	return &bareHost{Keeper: kept, dir: dir, clock: clock}
}

func (h *bareHost) span() (span claim.Span, held bool) {
	if spans := h.Issuer.Report().Spans; len(spans) > 0 {
		return spans[0], true
	}
	return span, false
}

// stepUntilSeated steps the keeper, skipping its waits, until it has a slot.
func (h *bareHost) stepUntilSeated(ctx context.Context) error {
	for ctx.Err() == nil {
		wait, err := h.Step(ctx)
		if _, held := h.span(); held || err != nil {
			return err
		}
		h.clock.advance(wait)
	}
	return fmt.Errorf("%s has no slot: %s", h.Self.Host, h.Report().Trouble)
}

// stepFor steps the keeper as the daemon would over a period, but skips the waits.
func (h *bareHost) stepFor(ctx context.Context, period time.Duration) error {
	for period > 0 {
		wait, err := h.Step(ctx)
		if err != nil {
			return err
		}
		wait = min(wait, period)
		h.clock.advance(wait)
		period -= wait
	}
	return nil
}

func (h *bareHost) draw(t testing.TB) api.Parts {
	t.Helper()
	h.clock.advance(2 * time.Millisecond) // a new claim starts on a new tick
	runs, err := h.Issuer.Draw(t.Context(), 1)
	check(t, err)
	return decode(t, runs[0].First)
}
