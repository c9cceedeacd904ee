package daemon

import (
	"context"
	"crypto/tls"
	"sync"

	"snowflaked/daemon/internal/core"
	"snowflaked/registry"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/member"
	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/etcdconn"
)

// BuiltIn says how to reach the built-in cluster.
type BuiltIn struct {
	Join []peers.Address
	Keys clusterkey.Keys
	// Advertise, if set, makes the host run a member. Only the real binary can, as the member is a process of it.
	Advertise peers.Address
	// LogJSON is the format of the member's log.
	LogJSON bool
}

// Directory returns the way to the members. file, which may be nil, remembers them.
func (b *BuiltIn) Directory(file peers.File) (*peers.Directory, error) {
	var secure *tls.Config
	credentials, err := b.Keys.Issue("")
	if err == nil {
		secure, err = credentials.TLS()
	}
	if err != nil {
		return nil, err
	}
	return peers.NewDirectory(b.Join, b.Advertise, secure, file), nil
}

// member returns nil if the host runs none.
func (c Config) member() *member.Config {
	b := c.BuiltIn
	if b == nil || b.Advertise == "" {
		return nil
	}
	return &member.Config{
		Address: b.Advertise, Join: b.Join, Keys: b.Keys, StateDir: c.StateDir, QuotaBytes: c.QuotaBytes,
		ExportingFolder: registry.WithSlash(c.EtcdPrefix) + etcdconn.ExportingFolder, Version: c.Version, LogLevel: c.Log.GetLevel(), LogJSON: b.LogJSON,
	}
}

func (d *Daemon) openBuiltIn(config Config) (etcdconn.Backend, error) {
	directory, err := config.BuiltIn.Directory(d.dir.File(peers.FileName))
	if err != nil {
		return etcdconn.Backend{}, err
	}
	d.builtIn = &core.BuiltIn{Directory: directory}
	if settings := config.member(); settings != nil {
		d.builtIn.Member = member.NewSupervisor(*settings, d.log, directory.NoteOwnID)
	}
	return directory.Backend(config.QuotaBytes), nil
}

// runBuiltIn never fails, so nothing that happens to a member stops the host's IDs.
func (d *Daemon) runBuiltIn(ctx context.Context) error {
	var running sync.WaitGroup
	if d.builtIn.Member != nil {
		running.Go(func() { d.builtIn.Member.Run(ctx) })
	}
	d.builtIn.Directory.Run(ctx)
	running.Wait()
	return nil
}
