// Package daemon is snowflaked's server: the issuer, the life of its claims, the counters,
// and the sockets that they are served on.
package daemon

import (
	"context"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/respd"
	"snowflaked/registry"
	"snowflaked/registry/embedded"
	"snowflaked/registry/embedded/member"
)

// handoverPatience is for clients that have queued since the last daemon stopped: a moment more beats a refusal.
const handoverPatience = 4 * time.Second

// Daemon is a server that holds its state directory and its sockets.
type Daemon struct {
	log       hclog.Logger
	inherited bool
	dir       *statedir.Dir
	etcd      *embedded.Server
	builtIn   *core.BuiltIn
	registry  *registry.Registry
	core      *core.Core
	access    access
	sockets   *sockets
	front     *respd.Server
	httpLimit int
}

// Open takes the state directory and the sockets. The caller must then call Run, which gives them back.
func Open(config Config) (_ *Daemon, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	d := &Daemon{log: config.Log, inherited: len(config.Sockets.Inherited) > 0}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	if config.StateDir, err = filepath.Abs(config.StateDir); err != nil {
		return nil, err
	}
	if settings := config.member(); settings != nil {
		if err := settings.CheckAddress(context.Background(), statedir.Unlocked(config.StateDir)); err != nil {
			return nil, err
		}
	}
	if d.dir, err = statedir.OpenDir(config.StateDir, config.MemoryDir); err != nil {
		return nil, err
	}
	if config.BuiltIn != nil {
		backend, err := d.openBuiltIn(config)
		if err != nil {
			return nil, err
		}
		config.Etcd = &backend
	} else if config.Etcd == nil {
		d.etcd = config.embeddedEtcd()
		config.Etcd = new(d.etcd.Backend())
	}
	d.registry = registry.New(*config.Etcd, config.EtcdPrefix)
	parts := core.Config{
		Settings: config.Settings, Registry: d.registry, Disk: d.dir, Clock: config.Clock,
		MaxClockWait: config.MaxClockWait, HostName: config.HostName, NoBackup: config.NoBackup, Version: config.Version, Log: config.Log,
		WithStandaloneEtcd: config.withStandaloneEtcd, BuiltIn: d.builtIn,
		OnCopy: func() error { return member.Doubt(statedir.Unlocked(config.StateDir)) },
	}
	if parts.Clock == nil {
		parts.Clock = clockguard.SystemClock()
	}
	if config.WrapDisk != nil {
		parts.Disk = config.WrapDisk(d.dir)
	}
	if d.core, err = core.New(parts); err != nil {
		return nil, err
	}
	return d, d.listen(config.Sockets)
}

// OpenFaulty returns a daemon that issues nothing and gives every client the reason.
// A service manager's sockets accept connections regardless, and somebody has to answer them.
func OpenFaulty(cause error, config Config) (*Daemon, error) {
	d := &Daemon{log: config.Log, core: core.Faulty(cause, config.Version)}
	if err := d.listen(SocketConfig{Inherited: config.Sockets.Inherited, HTTP: config.Sockets.HTTP}); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) close() {
	if d.sockets != nil {
		d.sockets.close()
	}
	if d.dir != nil {
		_ = d.dir.Close()
	}
}

// Status reports on the daemon.
func (d *Daemon) Status() api.Status { return d.core.Status() }

// Ping returns nil once the loop that serves IDs has come round. It does not depend on etcd.
func (d *Daemon) Ping(ctx context.Context) error { return d.front.Ping(ctx) }

// Run serves until ctx ends or the daemon finds that it must not go on. It stops from the outside
// in: requests are answered, then the slots are released, then the embedded etcd stops.
func (d *Daemon) Run(ctx context.Context) error {
	defer d.close()
	if d.core.Fault != nil {
		return d.serveClients(ctx)
	}
	d.log.Info("listening", "socket", d.sockets.idsPath, "state_dir", d.dir.Path(), "version", d.core.Version)
	serve := func(ctx context.Context) error {
		if d.inherited && d.core.Issuer.Verdict() != nil {
			d.core.AwaitFirstAttempt(ctx, handoverPatience)
		}
		return d.serveClients(ctx)
	}
	work := func(ctx context.Context) error {
		defer d.registry.Close()
		return runUnder(ctx, d.core.Run, serve)
	}
	switch {
	case d.builtIn != nil:
		return runUnder(ctx, d.runBuiltIn, work)
	case d.etcd != nil:
		return runUnder(ctx, d.etcd.Run, work)
	}
	return work(ctx)
}

// runUnder keeps base running until top has returned. If base fails, top is stopped.
func runUnder(ctx context.Context, base, top func(context.Context) error) error {
	baseCtx, stopBase := context.WithCancel(context.WithoutCancel(ctx))
	group, topCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return base(baseCtx) })
	group.Go(func() error {
		defer stopBase()
		return top(topCtx)
	})
	return group.Wait()
}
