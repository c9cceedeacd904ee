package keeper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// joinReads allows for creating the cluster record, losing the race for it, raising its format, and a loss of data in between.
const joinReads = 6

func (k *Keeper) destination(memo statedir.Memo) claim.Destination {
	to := claim.Destination{Where: k.Store.Name(), Standalone: k.Standalone, WantID: k.ClusterID, Consent: memo.MayMove}
	if k.membership >= accepted {
		to.WantID = "" // it is checked at the start; a running daemon only warns
	}
	return to
}

// checkFlags refuses, before anything is written, the flags that cannot fit the state directory.
func (k *Keeper) checkFlags(memo statedir.Memo) (err error) {
	to := k.destination(memo)
	if k.Standalone && !memo.Home.Standalone && !claim.MayLeave(memo.Home, to) {
		return k.otherCluster(memo.Home, "")
	}
	if claim.IsHome(memo.Home, to) {
		k.membership = presumed
	}
	layout := cmp.Or(k.Layout, memo.Layout)
	if !memo.Layout.IsZero() && memo.Layout != layout {
		return fmt.Errorf("the flags give layout %s, but the state directory was used with layout %s; "+
			"IDs of two layouts can collide, so drop the layout flags or use a new --state-dir", layout, memo.Layout)
	}
	if !layout.IsZero() {
		k.plan, err = k.planFor(layout)
	}
	return err
}

func (k *Keeper) otherCluster(home statedir.Home, foundID string) error {
	return health.OtherCluster{StateDir: k.State.Path(), HomeID: home.ClusterID, HomeWhere: home.Where, FoundID: foundID, Where: k.Store.Name()}
}

// join returns a read of this host's slots in the directory's own cluster. On the way it creates,
// restores or enters the cluster, as package claim decides.
func (k *Keeper) join(ctx context.Context) (record.Snapshot, error) {
	for range joinReads {
		snapshot, err := k.readHeld(ctx)
		if err != nil {
			return snapshot, err
		}
		cluster, memo := snapshot.Cluster, k.State.Memo()
		if cluster.Version.Exists() && k.membership >= accepted && cluster.ID == memo.Home.ClusterID && cluster.Layout == k.plan.layout {
			k.membership = joined
			if cluster.Examined && memo.Loss != "" {
				k.State.Update(func(memo *statedir.Memo) { memo.Loss = "" })
			}
			if !cluster.Examined || cluster.Format == record.Format {
				return snapshot, nil
			}
			if err := k.Store.RaiseFormat(ctx, cluster); err != nil {
				return snapshot, err
			}
			continue
		}
		if err := k.arrive(ctx, memo, cluster); err != nil {
			return snapshot, err
		}
	}
	return record.Snapshot{}, errors.New("the cluster record vanished as it was written; stop whatever deletes keys in etcd")
}

func (k *Keeper) arrive(ctx context.Context, memo statedir.Memo, cluster record.ClusterView) error {
	arrival := claim.Arrive(memo.Home, k.destination(memo), cluster.ID)
	switch {
	case arrival == claim.WrongID:
		return fatalError{cluster.CheckID(k.ClusterID, k.Store.Name())}
	case arrival == claim.Stranger:
		return fatalError{k.otherCluster(memo.Home, cluster.ID)}
	case arrival == claim.Enter && !cluster.Version.Exists() && k.AwaitImport:
		return errors.New("it waits for snowflaked import to create the cluster, as --await-import is set")
	case arrival == claim.Enter && !cluster.Version.Exists():
		layout := cmp.Or(k.plan.layout, api.DefaultLayout())
		if _, err := k.planFor(layout); err != nil {
			return fatalError{err}
		}
		return k.Store.CreateCluster(ctx, k.newClusterID(), layout, k.LeaseTTL)
	case arrival == claim.Restore:
		k.accept(arrival, memo.Home.ClusterID)
		return k.Store.CreateCluster(ctx, memo.Home.ClusterID, k.plan.layout, k.LeaseTTL)
	}
	if err := k.adoptLayout(cluster.Layout); err != nil {
		return fatalError{err}
	}
	k.accept(arrival, cluster.ID)
	if k.warning = nil; cluster.CheckID(k.ClusterID, "") != nil {
		k.warning = health.ClusterIDChanged{ID: cluster.ID}
	}
	return nil
}

func (k *Keeper) adoptLayout(layout api.Layout) (err error) {
	switch {
	case k.plan.layout.IsZero():
		k.plan, err = k.planFor(layout)
	case k.plan.layout != layout:
		err = fmt.Errorf("this host has layout %s, but the cluster in %s has layout %s; IDs of two layouts can collide, "+
			"so drop the layout flags and use a new --state-dir, or correct --etcd-prefix", k.plan.layout, k.Store.Name(), layout)
	}
	return err
}

// accept makes a cluster the directory's home, and has every later read searched for lost history.
func (k *Keeper) accept(arrival claim.Arrival, clusterID string) {
	memo, seen := k.State.Memo(), k.State.Seen()
	was, loss := memo.Home, memo.Loss
	switch arrival {
	case claim.Enter:
		k.held = nil // they mean nothing here
		call(k.OnMove)
		if was.ClusterID != "" && !was.Standalone {
			loss = "" // it was the old cluster's; only a standalone host brings its numbers along
		}
	case claim.Restore, claim.Replaced:
		lost := health.RecordLost{HomeID: was.ClusterID}
		if arrival == claim.Replaced {
			lost.FoundID = clusterID
		}
		k.Log.Error(lost.String())
		if loss == "" && seen.Era == "" { // otherwise the era shows it
			loss = string(tally.EraReplaced)
		}
	default:
	}
	changed := k.State.Update(func(memo *statedir.Memo) {
		memo.Layout, memo.MayMove, memo.Loss = k.plan.layout, false, loss
		memo.Home = statedir.Home{ClusterID: clusterID, Where: k.Store.Name(), Standalone: k.Standalone}
		if arrival == claim.Enter {
			k.noteMove(memo, was, seen)
		}
	})
	if arrival == claim.Enter {
		k.State.RecordSeen(statedir.Seen{})
	}
	if changed {
		_ = k.Flush() // if it fails, the next process comes to the same decision
	}
	memo = k.State.Memo()
	if k.membership < accepted {
		k.Store.Guard(registry.Memory{Seen: SeenOf(k.State.Seen()), EtcdID: memo.EtcdID, Remember: k.storeSeen, Doubt: k.doubt})
	}
	var era record.Era
	_ = json.Unmarshal(memo.Era, &era) // format 2 has none
	k.Detector.Guard(Memory{ClusterID: clusterID, Reserve: k.plan.reserve, Era: era, Evidence: tally.Evidence(loss)})
	if k.membership < accepted {
		k.Log.Info("joined the cluster", "cluster_id", clusterID, "layout", k.plan.layout.Name())
		k.membership = accepted
	}
}

func (k *Keeper) doubt() {
	k.Detector.Doubt()
	k.Hurry()
}

func (k *Keeper) noteMove(memo *statedir.Memo, from statedir.Home, seen statedir.Seen) {
	memo.Claims, memo.Identities, memo.Era, memo.EtcdID = nil, nil, nil, 0
	if from.Standalone {
		memo.ImportFrom = seen
	}
	wasStandalone := from.Standalone || from.ClusterID == ""
	memo.ImportPending = !k.Standalone && (memo.ImportPending || wasStandalone && k.State.Origin().HasEtcd)
	if from.ClusterID != "" {
		k.Log.Warn("moving to another cluster", "was", from.ClusterID, "now", memo.Home.ClusterID)
	}
}
