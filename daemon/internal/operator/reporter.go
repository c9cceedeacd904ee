package operator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry"
)

// Reporter is a running host's part in a freeze: it puts back what the host knew, and says that it has.
type Reporter struct {
	Config
	Host, Process string
	Log           hclog.Logger

	reports atomic.Pointer[reports]

	// Used by Run alone.
	era      string // the last for which the sequences were put back
	reported registry.ClusterView
	// blocksEra is the last in which no other host can have been given this one's blocks.
	blocksEra string
}

// reports is the hosts that had reported in one freeze when last asked.
type reports struct {
	freeze registry.ClusterView
	hosts  []string
}

// Frozen returns the freeze in force, or nil, without asking etcd.
func (r *Reporter) Frozen() *api.Freeze {
	cluster := r.Registry.Latest()
	if cluster.Freeze == nil {
		return nil
	}
	freeze := *cluster.Freeze
	if known := r.reports.Load(); known != nil && known.freeze.SameFreeze(cluster) {
		freeze.Reported = known.hosts
	}
	return &freeze
}

// Run works until ctx ends. It does nothing while the cluster is not frozen.
func (r *Reporter) Run(ctx context.Context) {
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.Registry.EraChanged():
		case <-again:
		}
		cluster := r.Registry.Latest()
		hosts, err := r.report(ctx, cluster)
		if err != nil {
			r.Log.Debug("could not put back or report yet", "cause", err.Error())
		}
		if again = nil; err != nil || cluster.Freeze != nil {
			// Every host reads every report, so a large fleet reads them less often.
			again = time.After(time.Second + time.Duration(hosts)*50*time.Millisecond)
		}
	}
}

func (r *Reporter) report(ctx context.Context, cluster registry.ClusterView) (hosts int, err error) {
	r.blocksEra = cmp.Or(r.blocksEra, cluster.Era)
	if err := r.putBack(ctx, cluster); err != nil {
		return 0, err
	}
	// Any later freeze comes after a thaw, which may not have waited for this host.
	if !cluster.FrozenSince(r.blocksEra) {
		r.dropBlocksIfUnheard(ctx, cluster.Era)
	}
	if cluster.Freeze == nil {
		return 0, nil
	}
	if !r.reported.SameFreeze(cluster) {
		if err := r.Registry.Report(ctx, cluster, r.Process, r.Host); err != nil {
			return 0, err
		}
		r.reported, r.blocksEra = cluster, cluster.Era
	}
	byProcess, err := r.Registry.Reports(ctx)
	if err == nil {
		r.reports.Store(&reports{cluster, append([]string{}, slices.Sorted(maps.Values(byProcess))...)})
	}
	return len(byProcess), err
}

func (r *Reporter) putBack(ctx context.Context, cluster registry.ClusterView) error {
	raised, err := r.Counters.PutBack(ctx)
	if err != nil {
		return err
	}
	if r.era != cluster.Era && r.era != "" {
		// The cache of counters may have dropped a sequence whose blocks are still in use.
		var ops []counter.Op
		for _, known := range r.Sequences.Known() {
			ops = append(ops, counter.RaiseTo(known))
		}
		if err := r.Counters.DoAll(ctx, ops); err != nil {
			return err
		}
	}
	r.era = cluster.Era
	switch {
	case raised > 0 && cluster.Freeze == nil:
		r.Log.Error("etcd was thawed before this host could put back what it knew; numbers handed out since may be repeats", "raised", raised)
	case raised > 0:
		r.Log.Warn("put back counters and sequences that etcd had lost", "raised", raised)
	}
	return nil
}

// dropBlocksIfUnheard is for a host that a thaw did not wait for. Other hosts may since have been
// given the blocks that this one had, so all of them drop the numbers up to the end of those.
func (r *Reporter) dropBlocksIfUnheard(ctx context.Context, era string) {
	if r.blocksEra == era {
		return
	}
	r.blocksEra = era
	floors := map[string]int64{}
	for _, known := range r.Sequences.Known() {
		floors[known.Name] = known.Value
	}
	if refusal := r.Sequences.Bind(ctx, floors); refusal != nil {
		r.Log.Error("etcd was thawed without this host, whose sequence numbers other hosts may still repeat", "cause", refusal.Message)
	}
}
