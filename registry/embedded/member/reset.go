package member

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/datadir"

	"snowflaked/registry/embedded"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/peers"
)

// AskReset has a stopped member become the only one when it next starts. The caller must hold the state directory's lock.
// A member with no data only forgets the others, so that founding no longer waits for them.
func AskReset(ctx context.Context, disk Disk) (hasData bool, _ error) {
	dir := folders{disk}
	own, err := dir.read()
	if err != nil {
		return false, err
	}
	if own.Data.Removed {
		return false, fmt.Errorf("this member was removed; to have it join again, delete %s", dir.data())
	}
	credentials, err := clusterkey.Load(dir.certificates())
	if err != nil {
		return false, fmt.Errorf("no member has run from %s (%w); name a member's directory with --state-dir", disk.Path(), err)
	}
	secure, err := credentials.TLS()
	if err != nil {
		return false, err
	}
	client := peers.NewClient(secure)
	defer client.Close()
	if err := own.whyNotReset(client.Greet(ctx, "", own.Peers)); err != nil {
		return false, fmt.Errorf("nothing was changed, as %w", err)
	}
	if !own.hasData() {
		own.Peers = nil
	} else if own.Data.Reset != resetBegun {
		own.Data.Reset = resetAsked
	}
	return own.hasData(), dir.write(own)
}

// whyNotReset returns nil if the etcd cannot go on without a reset.
func (s state) whyNotReset(survey peers.Survey) error {
	withData := survey.WithData(s.Data.EtcdID)
	if s.hasData() && !s.Data.Doubted {
		withData = peers.Union(withData, []peers.Address{s.Address})
	}
	for _, hello := range survey.All() {
		if hello.Leader && s.keepsAnotherEtcd(hello, survey) {
			return fmt.Errorf("the other members have founded a new etcd, led by %s; to join it, move etcd/cluster out of the state directory, and start this one", hello.Address)
		} else if hello.Leader {
			return fmt.Errorf("the other members have a leader, %s; just start this one, and it joins them", hello.Address)
		} else if hello.HasData && !s.hasData() {
			return fmt.Errorf("this member has no data, and %s has; reset that one", hello.Address)
		}
	}
	switch {
	case survey.IsSuperseded(s.Data.EtcdID):
		return errors.New("another member has been reset already; just start this one, and it joins that one")
	case 2*len(withData) > s.Voters && s.Voters > 1:
		return fmt.Errorf("most members have their data (%s); just start this one, and see: snowflaked members", peers.Join(withData))
	}
	return survey.Mismatch()
}

// keepsAnotherEtcd reports whether the member would go on with its own data, and never join that leader.
func (s state) keepsAnotherEtcd(leader peers.Hello, survey peers.Survey) bool {
	return s.hasData() && !s.Data.Doubted && s.Data.EtcdID != leader.EtcdID && !survey.IsSuperseded(s.Data.EtcdID)
}

// resetIfDue looks again, as the request may be old. The lowest address goes first, where several were asked to.
func (p *process) resetIfDue(ctx context.Context, survey peers.Survey) (done bool, _ error) {
	if err := p.stored().whyNotReset(survey); err != nil {
		p.log.Warn("not resetting, as " + err.Error())
		return false, p.store(func(s *state) { s.Data.Reset = "" })
	}
	p.wait("is about to become the only member")
	if time.Since(p.listened) < listenTime || slices.ContainsFunc(survey.All(), func(h peers.Hello) bool { return h.Restoring || h.Resetting && h.Address < p.Address }) {
		return false, nil
	}
	p.log.Warn("starting a new generation, with this member as the only one")
	p.restoring.Store(true)
	etcdID, err := p.restore(ctx)
	if err != nil {
		return false, fmt.Errorf("cannot reset %s: %w; delete that folder, and reset another member or let the fleet refill a new etcd", p.folders.data(), err)
	}
	// The old generation ends only now that there is a new one.
	if err := p.store(func(s *state) { s.Data.Reset, s.Superseded = resetBegun, append(slices.Clone(s.Superseded), etcdID) }); err != nil {
		return false, err
	}
	return true, p.finishReset()
}

// finishReset puts the new data in place of the old. It is safe to repeat.
func (p *process) finishReset() error {
	if _, err := os.Stat(p.folders.restored()); err == nil {
		if err := p.folders.moveAside(); err != nil {
			return err
		}
		if err := os.Rename(p.folders.restored(), p.folders.data()); err != nil {
			return err
		}
	}
	return p.store(func(s *state) { s.Data = dataState{} })
}

// restore makes a new etcd from the member's data, and returns the id of the old one.
func (p *process) restore(ctx context.Context) (etcdID uint64, _ error) {
	// The database lags behind the log, which etcd replays only as it runs. That changes the log, which must not vote afterwards.
	if err := p.store(func(s *state) { s.Data.Doubted = true }); err != nil {
		return 0, err
	}
	settings := p.settings(nil)
	settings.ForceNewCluster = true
	server, err := embedded.Start(settings, 0)
	if err != nil {
		return 0, err
	}
	select {
	case <-server.ReadyNotify():
	case <-server.StopNotify():
	case <-ctx.Done():
	}
	server.HardStop()
	if err := errors.Join(ctx.Err(), os.RemoveAll(p.folders.restored())); err != nil {
		return 0, err
	}
	peerURL := p.Address.PeerURL()
	return uint64(server.Cluster().ID()), snapshot.NewV3(settings.Logger).Restore(snapshot.RestoreConfig{
		SnapshotPath: datadir.ToBackendFileName(p.folders.data()), SkipHashCheck: true, OutputDataDir: p.folders.restored(),
		Name: "only", PeerURLs: []string{peerURL}, InitialCluster: "only=" + peerURL, InitialClusterToken: rand.Text(),
	})
}
