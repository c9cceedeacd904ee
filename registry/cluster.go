package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

// The versions of everything stored under the prefix. A cluster starts in the first,
// and moves on once it needs shared counters and every host can read them.
const (
	firstFormat = 1
	Format      = 2
)

// ErrNewerFormat means that the keys were written by a later release.
var ErrNewerFormat = errors.New("written by a newer snowflaked")

// Cluster is the record that the first daemon writes.
type Cluster struct {
	Format int        `json:"format"`
	ID     string     `json:"id"`
	Layout api.Layout `json:"layout"`
}

// ClusterView is the records about the whole cluster as they were read.
type ClusterView struct {
	Cluster
	Version  Version
	Revision int64 // etcd's, at the read
	// Settling is set while only returning daemons are admitted: after the cluster record was
	// created, after etcd lost history, and during a move.
	Settling bool
	// Era names etcd's history since its last loss. It is empty until a guarded host has read the cluster.
	Era    string
	Freeze *api.Freeze
	// Examined is set if the read was searched for lost history. See Guard.
	Examined bool

	era                      eraRecord
	stamp                    logStamp
	eraVersion, stampVersion Version
}

func (r *Registry) clusterKey() string  { return r.prefix + "cluster" }
func (r *Registry) settlingKey() string { return r.prefix + "settling" }

// maxReadings allows for a loss, a lost race to record it, and a few changes by other hosts.
const maxReadings = 8

// readWithCluster reads the cluster's records and further keys in one snapshot.
func (r *Registry) readWithCluster(ctx context.Context, gets ...clientv3.Op) (ClusterView, keySets, error) {
	count := len(gets)
	for _, key := range []string{r.clusterKey(), r.settlingKey(), r.eraKey(), r.stampKey()} {
		gets = append(gets, clientv3.OpGet(key))
	}
	for range maxReadings {
		read := r.beginReading()
		response, err := r.txn(ctx, nil, slices.Concat(gets, read.lastWrite.gets()), nil)
		if err != nil {
			return ClusterView{}, nil, err
		}
		found := rangesOf(response)
		if read.view, err = r.clusterViewOf(found[count:]); err != nil {
			return read.view, nil, err
		}
		read.header, read.view.Revision, read.receipts = response.Header, response.Header.Revision, found[len(gets):]
		if trusted, err := r.examine(ctx, &read); trusted || err != nil {
			return read.view, found[:count], err
		}
	}
	return ClusterView{}, nil, errors.New("etcd's history kept changing while it was read; check that all members belong to one etcd")
}

// ReadCluster reads the records about the whole cluster.
func (r *Registry) ReadCluster(ctx context.Context) (ClusterView, error) {
	view, _, err := r.readWithCluster(ctx)
	return view, err
}

func (r *Registry) clusterViewOf(found keySets) (view ClusterView, err error) {
	view = ClusterView{Version: versionOf(found[0]), Settling: len(found[1]) > 0, eraVersion: versionOf(found[2]), stampVersion: versionOf(found[3])}
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal([]byte(view.Version.Value), &header) == nil && header.Format > Format {
		return view, fmt.Errorf("the keys of %s were %w (format %d; this one reads format %d); upgrade this host",
			r.Name(), ErrNewerFormat, header.Format, Format)
	}
	view.Cluster, err = decode[Cluster](r.clusterKey(), view.Version)
	if err == nil && view.Version.Exists() && view.Layout.IsZero() {
		err = unreadable(r.clusterKey())
	}
	// If either is unreadable it counts as missing, and is written anew.
	view.era, _ = decode[eraRecord]("", view.eraVersion)
	view.stamp, _ = decode[logStamp]("", view.stampVersion)
	view.Era, view.Freeze = view.era.ID, view.era.Frozen.public()
	return view, err
}

// CheckID returns an error unless want is empty or the record exists and has that id.
func (c ClusterView) CheckID(want, where string) error {
	switch {
	case want == "" || strings.EqualFold(want, c.ID):
		return nil
	case !c.Version.Exists():
		return fmt.Errorf("there is no cluster in %s, and --cluster-id forbids creating one; check --etcd and --etcd-prefix", where)
	}
	return fmt.Errorf("the cluster in %s has id %q, but --cluster-id is %q; check --etcd and --etcd-prefix", where, c.ID, want)
}

// CreateCluster writes the cluster record unless there is one. On an external etcd it also
// shuts out new claims for the settling time.
func (r *Registry) CreateCluster(ctx context.Context, id string, layout api.Layout, settling time.Duration) error {
	puts := []clientv3.Op{clientv3.OpPut(r.clusterKey(), encode(Cluster{Format: firstFormat, ID: id, Layout: layout}))}
	if !r.backend.Embedded {
		lease, err := r.Grant(ctx, settling)
		if err != nil {
			return err
		}
		const note = `{"note":"new cluster record: only returning daemons are admitted until this key expires"}`
		puts = append(puts, clientv3.OpPut(r.settlingKey(), note, clientv3.WithLease(clientv3.LeaseID(lease))))
	}
	_, err := r.txn(ctx, unchanged(r.clusterKey(), Version{}), puts, nil)
	return err
}

// Relocated returns a registry on the same etcd for the prefix that has a cluster record:
// this one if it has, or else the first. It is for an embedded etcd, whose prefix nothing else remembers.
func (r *Registry) Relocated(ctx context.Context) (_ *Registry, found bool, err error) {
	const keysBeforeCounters = 100
	keys, err := r.read(ctx, clientv3.OpGet(r.clusterKey()), clientv3.OpGet("", clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(keysBeforeCounters)))
	if err != nil {
		return nil, false, err
	}
	for _, kv := range slices.Concat(keys...) {
		if prefix, isRecord := strings.CutSuffix(string(kv.Key), "/cluster"); isRecord {
			return On(r.Etcd, r.backend, prefix), true, nil
		}
	}
	return nil, false, nil
}
