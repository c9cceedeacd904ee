package record

import (
	"fmt"
	"slices"
	"time"
)

const maxHolds = 1 << 16

// Select returns a view of every slot in the ranges, whether it has keys or not.
func (s Snapshot) Select(datacenters, workers Ranges) ([]SlotView, error) {
	pool, err := NewPool(s.Cluster.Layout, datacenters, workers)
	if err != nil {
		return nil, err
	}
	if pool.Size() > maxHolds {
		return nil, fmt.Errorf("%s is %d slots; name %d at most at a time", pool, pool.Size(), maxHolds)
	}
	views := make([]SlotView, pool.Size())
	for n := range views {
		views[n] = s.View(pool.At(n))
	}
	return views, nil
}

// Hold is the record of a held slot.
type Hold struct {
	Holder
	// Cluster is set by an import, for a slot that a host of that other cluster was using.
	Cluster string `json:"cluster,omitempty"`
	// Until is how far that host had reserved. The slot's mark could not come down again when the host stops sooner.
	Until time.Time `json:"until,omitzero"`
	// Backup is set if a refill has put it back, from a backup that had got so far.
	Backup Write `json:"backup,omitzero"`
}

// Hold returns the slot's hold, or the zero one.
func (s SlotView) Hold() (hold Hold) {
	if s.Held() {
		hold, _ = Decode[Hold](s.HolderVersion) // a key put by hand still fences the slot
	}
	return hold
}

// ImportedHold returns the hold for a slot that a host of another cluster may still be using.
func ImportedHold(host, clusterID string, since, until time.Time) Hold {
	return Hold{Holder: Holder{Host: host, Since: since, Note: "in use in cluster " + clusterID}, Cluster: clusterID, Until: until.UTC()}
}

// SelectImported returns the slots in the ranges that have an ImportedHold.
func (s Snapshot) SelectImported(datacenters, workers Ranges) ([]SlotView, error) {
	pool, err := NewPool(s.Cluster.Layout, datacenters, workers)
	return slices.DeleteFunc(slices.Clone(s.Slots), func(view SlotView) bool {
		return !pool.Has(view.Slot) || view.Hold().Cluster == ""
	}), err
}
