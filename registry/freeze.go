package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

// maxEarlierEras bounds the record. A host that has slept through more losses freezes the cluster again.
const maxEarlierEras = 32

// eraRecord changes only with a loss, a freeze or a thaw. Every call about counters is guarded by it.
type eraRecord struct {
	ID      string        `json:"id"`
	Earlier []string      `json:"earlier,omitempty"`
	Frozen  *frozenRecord `json:"frozen,omitempty"`
}

type frozenRecord struct {
	Since       time.Time `json:"since"`
	Cause       string    `json:"cause"`
	LostHistory bool      `json:"lost_history"`
	Moving      bool      `json:"moving,omitempty"`
}

// hostRecord names the host of a key that is named after its process.
type hostRecord struct {
	Host string `json:"host"`
}

// ErrClusterChanged means that a freeze or a thaw came between a read and a write.
var ErrClusterChanged = errors.New("the cluster was frozen or thawed meanwhile; look at snowflaked status, and run the command again")

func (r *Registry) eraKey() string        { return r.prefix + "era" }
func (r *Registry) stampKey() string      { return r.prefix + "log" }
func (r *Registry) reportsFolder() string { return r.prefix + "reported/" }

func (r *Registry) clearReports() clientv3.Op {
	return clientv3.OpDelete(r.reportsFolder(), clientv3.WithPrefix())
}

// changeEra applies changes if the era is still as it was seen.
func (r *Registry) changeEra(ctx context.Context, view ClusterView, changes ...clientv3.Op) error {
	guards := unchanged(r.eraKey(), view.eraVersion)
	if !view.eraVersion.Exists() { // then nothing else would show that the whole cluster is gone
		guards = append(guards, unchanged(r.clusterKey(), view.Version)...)
	}
	response, err := r.txn(ctx, guards, changes, nil)
	if err == nil && !response.Succeeded {
		return ErrClusterChanged
	}
	return err
}

func (r *Registry) beginFirstEra(ctx context.Context, view ClusterView, stamp logStamp) error {
	err := r.changeEra(ctx, view, clientv3.OpPut(r.eraKey(), encode(eraRecord{ID: rand.Text()})), clientv3.OpPut(r.stampKey(), encode(stamp)))
	if errors.Is(err, ErrClusterChanged) {
		return nil
	}
	return err
}

// recordLoss begins a frozen era. Losing the race to another host is no error: the caller reads again.
func (r *Registry) recordLoss(ctx context.Context, view ClusterView, memory Memory, stamp logStamp, evidence string) error {
	moving := view.moving() || r.knowsOfMove(view)
	earlier := slices.DeleteFunc(append([]string{memory.Seen.Era, view.Era}, view.era.Earlier...), func(id string) bool { return id == "" })
	era := eraRecord{
		ID: rand.Text(), Earlier: slices.Compact(earlier[:min(len(earlier), maxEarlierEras)]),
		Frozen: &frozenRecord{Since: memory.Now().UTC().Truncate(time.Second), Cause: evidence, LostHistory: true, Moving: moving},
	}
	changes := []clientv3.Op{clientv3.OpPut(r.eraKey(), encode(era)), clientv3.OpPut(r.stampKey(), encode(stamp)), r.clearReports()}
	if moving {
		changes = append(changes, r.closeSlots())
	} else if !r.backend.Embedded {
		wait, err := r.waitForSlots(ctx, stamp)
		if err != nil {
			return err
		}
		changes = append(changes, wait)
	}
	switch err := r.changeEra(ctx, view, changes...); {
	case errors.Is(err, ErrClusterChanged):
		return nil
	case err != nil:
		return err
	}
	r.witness.enter(memory.Seen.Era, era.ID)
	return nil
}

// followLoss enters the era that another host has begun. That host may not have known of a move.
func (r *Registry) followLoss(ctx context.Context, view ClusterView, memory Memory) error {
	if view.Freeze != nil && !view.moving() && r.knowsOfMove(view) {
		if err := r.Freeze(ctx, view, view.Freeze.Since, view.Freeze.Cause, true); !errors.Is(err, ErrClusterChanged) {
			return err
		}
		return nil
	}
	r.witness.enter(memory.Seen.Era, view.Era)
	return nil
}

func (c ClusterView) moving() bool { return c.Freeze != nil && c.Freeze.Moving }

// knowsOfMove reports whether this host last saw the cluster frozen for a move.
// A loss must not end that, because the new cluster goes on with the same slots and numbers.
func (r *Registry) knowsOfMove(view ClusterView) bool {
	latest := r.Latest()
	return latest.ID == view.ID && latest.moving()
}

// closeSlots returns the write that stops new claims until a thaw.
func (r *Registry) closeSlots() clientv3.Op {
	return clientv3.OpPut(r.settlingKey(), `{"note":"the hosts are moving to another cluster: no slot can be acquired until snowflaked thaw"}`)
}

// waitForSlots returns the write that stops new claims until every claim that etcd forgot has run out.
// A lease measures the time, so no host's clock can shorten it.
func (r *Registry) waitForSlots(ctx context.Context, stamp logStamp) (clientv3.Op, error) {
	lease, err := r.Grant(ctx, max(time.Duration(stamp.ReserveMs)*time.Millisecond, time.Second))
	const note = `{"note":"etcd lost history: only returning daemons are admitted until this key expires, or until snowflaked thaw"}`
	return clientv3.OpPut(r.settlingKey(), note, clientv3.WithLease(clientv3.LeaseID(lease))), err
}

// Freeze stops counters and new blocks by hand. If moving, no slot can be acquired either.
// A freeze that is already there keeps its cause.
func (r *Registry) Freeze(ctx context.Context, view ClusterView, since time.Time, cause string, moving bool) error {
	var changes []clientv3.Op
	if era := view.era; era.Frozen == nil {
		era.Frozen = &frozenRecord{Since: since.UTC().Truncate(time.Second), Cause: cause, Moving: moving}
		changes = append(changes, clientv3.OpPut(r.eraKey(), encode(era)), r.clearReports())
	} else if moving && !era.Frozen.Moving {
		era.Frozen = new(*era.Frozen)
		era.Frozen.Moving = true
		changes = append(changes, clientv3.OpPut(r.eraKey(), encode(era)))
	}
	if moving {
		changes = append(changes, r.closeSlots())
	}
	return r.changeEra(ctx, view, changes...)
}

// Thaw ends the freeze that view shows, and the wait for slots.
func (r *Registry) Thaw(ctx context.Context, view ClusterView) error {
	era := view.era
	era.Frozen = nil
	return r.changeEra(ctx, view, clientv3.OpPut(r.eraKey(), encode(era)), clientv3.OpDelete(r.settlingKey()), r.clearReports())
}

// Report records that a process has put back all that it knew, for the freeze that view shows.
func (r *Registry) Report(ctx context.Context, view ClusterView, process, host string) error {
	return r.changeEra(ctx, view, clientv3.OpPut(r.reportsFolder()+process, encode(hostRecord{Host: host})))
}

// SameFreeze reports whether two views show one and the same freeze, or none.
func (c ClusterView) SameFreeze(other ClusterView) bool { return c.eraVersion == other.eraVersion }

// FrozenSince reports whether the freeze is the one that began when that era was lost.
func (c ClusterView) FrozenSince(era string) bool {
	return c.Freeze != nil && c.Freeze.LostHistory && slices.Index(c.era.Earlier, era) == 0
}

// Reports returns the hosts that have reported in this freeze, by process.
func (r *Registry) Reports(ctx context.Context) (map[string]string, error) {
	found, err := r.read(ctx, clientv3.OpGet(r.reportsFolder(), clientv3.WithPrefix()))
	if err != nil {
		return nil, err
	}
	hosts := map[string]string{}
	for n, kv := range found[0] {
		report, _ := decode[hostRecord]("", versionOf(found[0][n:])) // the key alone is the report
		hosts[string(kv.Key[len(r.reportsFolder()):])] = report.Host
	}
	return hosts, nil
}

// SlotlessHosts names the running hosts that have no slot. They serve counters too.
func (r *Registry) SlotlessHosts(ctx context.Context) (hosts []string, err error) {
	reports, err := r.readHostReports(ctx)
	for _, report := range reports.slotless {
		hosts = append(hosts, report.Host)
	}
	slices.Sort(hosts)
	return hosts, err
}

func (f *frozenRecord) public() *api.Freeze {
	if f == nil {
		return nil
	}
	return &api.Freeze{Since: f.Since, Cause: f.Cause, LostHistory: f.LostHistory, Moving: f.Moving, Reported: []string{}}
}
