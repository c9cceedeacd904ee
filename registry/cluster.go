package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const (
	settlingKey = "settling"
	stampKey    = "log"
)

// readWithCluster reads the cluster's records and further keys in one snapshot.
func (r *Registry) readWithCluster(ctx context.Context, gets ...kv.Op) (record.ClusterView, Found, error) {
	view := record.ClusterView{Reconnects: r.Reconnects(), Self: record.Presence{Identity: r.Identity()}, Remembered: r.Seen()}
	count, self := len(gets), view.Self.Identity
	gets = append(gets, r.getAll(record.BackupsFolder))
	singles := []string{record.ClusterKey, settlingKey, record.EraKey, stampKey, record.PrunedKey, record.LastFloorKey, record.ListFolder + self, aliveFolder + self, blocksFolder + self}
	for _, path := range singles {
		gets = append(gets, r.get(path))
	}
	writers := []string{self}
	for _, write := range view.Remembered.Writes {
		writers = append(writers, write.Identity())
	}
	slices.Sort(writers)
	for _, writer := range slices.Compact(writers) {
		gets = append(gets, r.getAll(record.ReceiptsFolder+writer+"/"))
	}
	response, err := r.send(ctx, nil, gets, nil)
	if err != nil {
		return record.ClusterView{}, nil, err
	}
	found := r.foundIn(response.Responses)
	one := func(path string) record.Entry { return found.One(count + 1 + slices.Index(singles, path)) }

	view.Revision, view.EtcdID, view.Term = response.Header.Revision, response.Header.ClusterId, response.Header.RaftTerm
	view.Version, view.Created = one(record.ClusterKey).Version(), one(record.ClusterKey).Created
	view.Settling, view.LastFloor = one(settlingKey).Puts > 0, one(record.LastFloorKey).Revision
	view.EraVersion, view.StampVersion = one(record.EraKey).Version(), one(stampKey).Version()
	view.History = historyOf(view.Revision, one(record.EraKey), one(record.PrunedKey), slices.Concat(found[count+1+len(singles):]...))
	view.Stamp, _ = record.Decode[record.LogStamp](view.StampVersion) // an unreadable one is written anew
	view.Backups = backupsOf(found[count], view.Era.ID)
	view.Self.Listing, view.Self.Alive = listingOf(one(record.ListFolder+self)), aliveOf(one(aliveFolder+self))
	view.Self.Lease, view.Self.BlocksLease = one(aliveFolder+self).Lease, one(blocksFolder+self).Lease
	view.Self.StrangeWrite = r.session.hasStrangeWrite(self, view.Receipts)
	if view.Cluster, err = r.clusterOf(view.Version); view.Format == record.Format {
		view.Puts = one(record.ClusterKey).Puts
	}
	return view, found[:count], err
}

func historyOf(revision int64, era, pruned record.Entry, receipts []record.Entry) record.History {
	history := record.History{Revision: revision, Receipts: make(map[string]record.Entry, len(receipts))}
	// If either is unreadable it counts as missing.
	history.Era, _ = record.Decode[record.Era](era.Version())
	history.Pruned, _ = record.Decode[record.Pruned](pruned.Version())
	for _, receipt := range receipts {
		history.Receipts[receipt.Path[len(record.ReceiptsFolder):]] = receipt
	}
	// Before freezes had a reason, only their words told an operator's from an import's.
	if frozen := history.Era.Frozen; frozen != nil && frozen.Reason == "" && strings.HasPrefix(frozen.Cause, "frozen by an operator") {
		frozen.Reason = record.ByHand
	}
	return history
}

func (r *Registry) clusterOf(seen record.Version) (record.Cluster, error) {
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal([]byte(seen.Value), &header) == nil && header.Format > record.Format {
		return record.Cluster{}, fmt.Errorf("the keys of %s were %w (format %d; this one reads format %d); upgrade this host",
			r.Name(), record.ErrNewerFormat, header.Format, record.Format)
	}
	cluster, readable := record.Decode[record.Cluster](seen)
	if !readable || seen.Exists() && cluster.Layout.IsZero() {
		return cluster, record.Unreadable(r.Key(record.ClusterKey))
	}
	return cluster, nil
}

// ReadCluster reads the records about the whole cluster.
func (r *Registry) ReadCluster(ctx context.Context) (record.ClusterView, error) {
	view, _, err := r.readWithCluster(ctx)
	return view, err
}

// CreateCluster writes the cluster record unless there is one, in the etcd that most of the URLs lead to.
// On an external etcd it also shuts out new claims for the settling time.
func (r *Registry) CreateCluster(ctx context.Context, id string, layout api.Layout, settling time.Duration) error {
	view, err := r.ReadCluster(ctx)
	if err == nil {
		err = r.VouchIfNew(ctx, view)
	}
	if err != nil {
		return err
	}
	puts := []kv.Op{
		r.put(record.ClusterKey, record.Encode(record.Cluster{Format: record.Format, ID: id, Layout: layout})),
		r.put(record.SweepKey, record.Encode(record.Sweep{Indexed: true})),
	}
	if !r.Embedded() {
		lease, err := r.Grant(ctx, settling)
		if err != nil {
			return err
		}
		puts = append(puts, r.putLeased(settlingKey, `{"note":"new cluster record: only returning daemons are admitted until this key expires"}`, lease))
	}
	_, err = r.send(ctx, r.Unchanged(record.ClusterKey, record.Version{}), puts, nil)
	return err
}

// VouchIfNew fails if a view is of an etcd that is new to the host, unless that is the one which its URLs now lead to.
func (r *Registry) VouchIfNew(ctx context.Context, view record.ClusterView) error {
	r.session.mu.Lock()
	known := r.session.memory.EtcdID
	r.session.mu.Unlock()
	if view.EtcdID == known {
		return nil
	}
	return r.Vouch(ctx, view.EtcdID)
}

// RaiseFormat migrates a cluster of format 1, unless it has changed since it was seen. No other record needs rewriting.
func (r *Registry) RaiseFormat(ctx context.Context, view record.ClusterView) error {
	cluster := view.Cluster
	cluster.Format = record.Format
	changes := []kv.Op{r.put(record.ClusterKey, record.Encode(cluster)), r.removeAll("turns/")}
	_, err := r.Write(ctx, Txn{When: r.Unchanged(record.ClusterKey, view.Version), Then: changes})
	return err
}

// Relocated returns a registry on the same etcd for the prefix that has a cluster record:
// this one if it has, or else the first. It is for an embedded etcd, whose prefix nothing else remembers.
func (r *Registry) Relocated(ctx context.Context) (_ *Registry, found bool, err error) {
	const keysBeforeCounters = 100
	whole := On(r.Etcd, r.backend, "")
	whole.prefix = ""
	keys, err := whole.Read(ctx, r.get(record.ClusterKey), kv.Keys{Key: "\x00", End: "\x00"}.GetWith(&pb.RangeRequest{KeysOnly: true, Limit: keysBeforeCounters}))
	for _, entry := range slices.Concat(keys...) {
		if prefix, isRecord := strings.CutSuffix(entry.Path, "/"+record.ClusterKey); isRecord {
			return On(r.Etcd, r.backend, prefix), true, nil
		}
	}
	return nil, false, err
}

// AwaitNews returns once the era or the latest floor has changed after a revision, new claims are admitted again, or a backup has ended.
func (r *Registry) AwaitNews(ctx context.Context, after int64) error {
	ended := kv.Watched{Keys: kv.Prefix(r.Key(record.BackupsFolder)), DeletionsOnly: true}
	return r.watch(ctx, after, append(r.watched(record.EraKey, record.LastFloorKey, settlingKey), ended), func([]record.Entry) bool { return true })
}

// ErrClusterChanged means that a freeze or a thaw came between a read and a write.
var ErrClusterChanged = errors.New("the cluster was frozen or thawed meanwhile; look at snowflaked status, and run the command again")
