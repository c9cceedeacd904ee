package etcdtest

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
)

// Save does what etcdctl snapshot save does, and returns the file. It holds every write acknowledged so far.
func (c *Cluster) Save() (path string) {
	c.t.Helper()
	path = filepath.Join(c.t.TempDir(), "snapshot.db")
	c.operate("the snapshot", c.Members, func(ctx context.Context, client *clientv3.Client) error {
		if _, err := client.Get(ctx, "/"); err != nil { // the member catches up
			return err
		}
		stream, err := client.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		data, err := io.ReadAll(stream)
		if err != nil {
			return err
		}
		return os.WriteFile(path, data, 0o600)
	})
	return path
}

// Wipe restarts the cluster with no data.
func (c *Cluster) Wipe() {
	c.t.Helper()
	c.erase()
	c.Start()
}

func (c *Cluster) erase() {
	c.t.Helper()
	c.Stop()
	c.setMembership(embed.ClusterStateFlagNew, c.Members...)
	for _, member := range c.Members {
		must(c.t, os.RemoveAll(member.Config.Dir))
	}
}

// Restore restarts the cluster from a snapshot, at the same URLs.
// A bump other than 0 is etcdutl's --bump-revision with --mark-compacted.
func (c *Cluster) Restore(path string, bump uint64) {
	c.t.Helper()
	c.erase()
	for _, member := range c.Members {
		member.restore(path, bump)
	}
	c.Start()
}

func (m *Member) restore(path string, bump uint64) {
	m.t.Helper()
	config := snapshot.RestoreConfig{
		SnapshotPath: path, Name: m.Config.Name, OutputDataDir: m.Config.Dir, PeerURLs: []string{m.peerURL()},
		InitialCluster: m.Config.InitialCluster, InitialClusterToken: m.Config.InitialClusterToken, RevisionBump: bump, MarkCompacted: bump > 0,
	}
	if m.binary == "" {
		must(m.t, snapshot.NewV3(zap.NewNop()).Restore(config))
		return
	}
	// An old etcd needs a log written by its own tool, which may not know how to bump. So the library does that first.
	if bump > 0 {
		config.OutputDataDir = filepath.Join(m.t.TempDir(), "bumped")
		must(m.t, snapshot.NewV3(zap.NewNop()).Restore(config))
		path = datadir.ToBackendFileName(config.OutputDataDir)
	}
	tool, err := exec.LookPath(m.binary + "utl")
	if err != nil {
		tool = m.binary + "ctl"
	}
	output, err := exec.Command(tool, "snapshot", "restore", path, "--skip-hash-check", "--name", config.Name, "--data-dir", m.Config.Dir,
		"--initial-advertise-peer-urls", m.peerURL(), "--initial-cluster", config.InitialCluster, "--initial-cluster-token", config.InitialClusterToken).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", tool, err, output)
	}
}
