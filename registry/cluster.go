package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

// Format is the version of everything stored under the prefix.
const Format = 1

// ErrNewerFormat means that the keys were written by a later release.
var ErrNewerFormat = errors.New("written by a newer snowflaked")

// Cluster is the record that the first daemon writes.
type Cluster struct {
	Format int        `json:"format"`
	ID     string     `json:"id"`
	Layout api.Layout `json:"layout"`
}

// ClusterView is the cluster record as it was read.
type ClusterView struct {
	Cluster
	Version Version
	// Settling is set while a new record's creator waits for daemons whose keys etcd may have lost.
	Settling bool
}

func (r *Registry) clusterKey() string  { return r.prefix + "cluster" }
func (r *Registry) settlingKey() string { return r.prefix + "settling" }

// readWithCluster reads the cluster record and further keys in one snapshot.
func (r *Registry) readWithCluster(ctx context.Context, gets ...clientv3.Op) (ClusterView, keySets, error) {
	found, err := r.read(ctx, append(gets, clientv3.OpGet(r.clusterKey()), clientv3.OpGet(r.settlingKey()))...)
	if err != nil {
		return ClusterView{}, nil, err
	}
	view := ClusterView{Version: versionOf(found[len(gets)]), Settling: len(found[len(gets)+1]) > 0}
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal([]byte(view.Version.Value), &header) == nil && header.Format > Format {
		return view, nil, fmt.Errorf("the keys of %s were %w (format %d; this one reads format %d); upgrade this host",
			r.Name(), ErrNewerFormat, header.Format, Format)
	}
	view.Cluster, err = decode[Cluster](r.clusterKey(), view.Version)
	if err == nil && view.Version.Exists() && view.Layout.IsZero() {
		err = unreadable(r.clusterKey())
	}
	return view, found[:len(gets)], err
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
	puts := []clientv3.Op{clientv3.OpPut(r.clusterKey(), encode(Cluster{Format: Format, ID: id, Layout: layout}))}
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
