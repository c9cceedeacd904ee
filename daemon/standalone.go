package daemon

import (
	"context"
	"errors"
	"path/filepath"

	"snowflaked/registry"
	"snowflaked/registry/embedded"
	"snowflaked/registry/etcdconn"
)

func (c Config) embeddedEtcd() *embedded.Server {
	return embedded.New(filepath.Join(c.StateDir, "etcd"), c.QuotaBytes, c.Log)
}

// withStandaloneEtcd runs the state directory's own etcd for as long as use takes.
func (c Config) withStandaloneEtcd(ctx context.Context, use func(context.Context, *registry.Registry) error) error {
	server := c.embeddedEtcd()
	return runUnder(ctx, server.Run, func(ctx context.Context) error {
		old := registry.New(server.Backend(), c.EtcdPrefix)
		defer old.Close()
		for {
			// Each call waits a while for the data to load.
			if _, err := old.ReadCluster(ctx); !errors.Is(err, etcdconn.ErrLoading) || ctx.Err() != nil {
				return use(ctx, old)
			}
		}
	})
}
