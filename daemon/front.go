package daemon

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"snowflaked/daemon/internal/httpd"
	"snowflaked/daemon/internal/respd"
	"snowflaked/daemon/internal/users"
)

const (
	maxConnections        = 12_000
	maxAnonymous          = 256
	maxHTTPConnections    = 1000
	maxMetricsConnections = 32
	maxHeldBytes          = 40 << 20
	maxTLSBytes           = 38 << 20
	idleTime              = time.Minute
	loginTime             = 10 * time.Second
	// spareDescriptors are kept from clients, for the state files and etcd.
	spareDescriptors = 48
)

// listen opens the sockets and sets up what serves them.
func (d *Daemon) listen(config SocketConfig) (err error) {
	if d.access, err = openAccess(config, d.log); err != nil {
		return err
	}
	if d.sockets, err = openSockets(config, d.log); err != nil {
		return err
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	front := respd.Config{Core: d.core, Users: d.access.users, Log: d.log}
	if d.dir != nil {
		front.WatchFile = filepath.Join(d.dir.Path(), "watching")
		if err := d.access.storeOperatorPassword(d.dir.Path()); err != nil {
			d.log.Warn("cannot store the operator's password; commands on this host need --user", "cause", err.Error())
		}
	}
	front.Limits, d.httpLimit = shareDescriptors(int(min(files.Cur, 1<<20)), config)
	front.Listeners = []respd.Listener{{FD: int(d.sockets.ids.Fd()), Origin: users.Local, Inherited: slices.Contains(config.Inherited, d.sockets.ids)}}
	if d.sockets.tcp != nil {
		front.Listeners = append(front.Listeners, respd.Listener{FD: int(d.sockets.tcp.Fd()), Origin: users.Network, TLS: d.access.certificate.tlsConfig()})
	}
	d.front, err = respd.New(front)
	return err
}

// shareDescriptors shrinks the limits on connections to fit the process's limit on open files.
func shareDescriptors(descriptors int, config SocketConfig) (limits respd.Limits, httpLimit int) {
	descriptors -= spareDescriptors
	if config.Metrics != "" {
		descriptors -= maxMetricsConnections
	}
	httpLimit = max(min(maxHTTPConnections, descriptors/12), 1)
	anonymous := max(min(maxAnonymous, descriptors/8), 1)
	if config.CertFile != "" {
		descriptors -= anonymous // a handshake takes a second one
	}
	connections := max(min(maxConnections, descriptors-httpLimit), 1)
	return respd.Limits{
		Connections: connections, NetworkConnections: connections * 3 / 4,
		Anonymous: anonymous, LoginTime: loginTime, HeldBytes: maxHeldBytes, TLSBytes: maxTLSBytes, IdleTime: idleTime,
	}, httpLimit
}

func (d *Daemon) serveClients(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.front.Serve(ctx) })
	if d.sockets.http != nil {
		group.Go(func() error {
			return httpd.Serve(ctx, d.sockets.http, httpd.API(d.core, d.access.users), d.httpLimit, d.log)
		})
	}
	if d.sockets.metrics != nil {
		group.Go(func() error {
			return httpd.Serve(ctx, d.sockets.metrics, httpd.Monitoring(d.core), maxMetricsConnections, d.log)
		})
	}
	return group.Wait()
}
