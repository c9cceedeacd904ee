package keeper

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// maxReadings allows for a loss, a lost race to record it, and a few changes by other hosts.
	maxReadings = 8
	// A restore ends every connection, unless a proxy hides that. These bound the time to the next check of the log index.
	readsPerLogIndexCheck     = 60
	revisionsPerLogIndexCheck = 10_000
	// noticeTime lets every host that is in touch with etcd see that a backup has ended.
	noticeTime = time.Second
)

var errNotExamined = errors.New("the cluster's record is missing, is another cluster's, or cannot be written; see: snowflaked status")

// Memory is what a host brings to the search for lost history.
type Memory struct {
	// ClusterID is the only cluster that is examined, and so the only one that is written to.
	ClusterID string
	Reserve   time.Duration
	// Era is the record as the host last saw it.
	Era record.Era
	// Evidence is the host's own, of a loss that etcd has no record of yet.
	Evidence tally.Evidence
}

// LossDetector searches each read of the cluster for lost history, and freezes the cluster if it finds any.
// It publishes the views that pass. It is safe for concurrent use.
type LossDetector struct {
	store *registry.Registry
	now   func() time.Time
	// OnView and OnTwin, if set before the first use, are called with each view that passes, and when the process finds a twin.
	// They must not block.
	OnView func(record.ClusterView)
	OnTwin func()

	turn    chan struct{} // held for an examination
	checked logIndexCheck
	reads   int

	mu          sync.Mutex
	memory      Memory
	latest      record.ClusterView
	doubts      int
	trusted     bool
	subscribers []chan struct{}
	// outdated is closed when latest is replaced.
	outdated chan struct{}
	// backupsEndedAt is when a view first showed that no other host keeps a backup any more.
	backupsEndedAt time.Time
}

// logIndexCheck is the state of things when the log index was last asked for.
type logIndexCheck struct {
	era              string
	reconnects, term uint64
	revision         int64
}

// NewLossDetector returns one that examines nothing until Guard. now dates a freeze.
func NewLossDetector(store *registry.Registry, now func() time.Time) *LossDetector {
	return &LossDetector{store: store, now: now, turn: make(chan struct{}, 1), outdated: make(chan struct{})}
}

// Guard names the cluster to examine.
func (d *LossDetector) Guard(memory Memory) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.memory, d.trusted = memory, false
}

// Doubt makes the next call of Cluster read etcd.
func (d *LossDetector) Doubt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubts, d.trusted = d.doubts+1, false
}

// Latest returns the last view that passed, without asking etcd.
func (d *LossDetector) Latest() record.ClusterView {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.latest
}

// Await returns once done accepts the latest view, or ctx ends. It asks after each view, and at an interval.
func (d *LossDetector) Await(ctx context.Context, interval time.Duration, done func(record.ClusterView) bool) {
	for {
		d.mu.Lock()
		view, outdated := d.latest, d.outdated
		d.mu.Unlock()
		if done(view) || !retry.SleepOrWake(ctx, interval, outdated) {
			return
		}
	}
}

// Subscribe returns a channel that is signalled after each view that passes.
func (d *LossDetector) Subscribe() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	views := make(chan struct{}, 1)
	d.subscribers = append(d.subscribers, views)
	return views
}

// Cluster returns the latest view, unless etcd may have been restored since. Then it reads a new one.
func (d *LossDetector) Cluster(ctx context.Context) (record.ClusterView, error) {
	d.mu.Lock()
	view, trusted := d.latest, d.trusted
	d.mu.Unlock()
	if trusted && view.Reconnects == d.store.Reconnects() {
		return view, nil
	}
	return d.Read(ctx)
}

// Read reads and examines the cluster.
func (d *LossDetector) Read(ctx context.Context) (record.ClusterView, error) {
	snapshot, err := d.Examine(ctx, func() (record.Snapshot, error) {
		view, err := d.store.ReadCluster(ctx)
		return record.Snapshot{Cluster: view}, err
	})
	if err == nil && !snapshot.Cluster.Examined {
		err = errNotExamined
	}
	return snapshot.Cluster, err
}

// Examine repeats a read until it shows no loss that is not on record. The view of another cluster is left unexamined.
func (d *LossDetector) Examine(ctx context.Context, read func() (record.Snapshot, error)) (record.Snapshot, error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return record.Snapshot{}, context.Cause(ctx)
	}
	for range maxReadings {
		d.mu.Lock()
		memory, doubts := d.memory, d.doubts
		d.mu.Unlock()
		snapshot, err := read()
		if err != nil {
			return snapshot, err
		}
		if view := &snapshot.Cluster; !view.Version.Exists() || view.ID != memory.ClusterID {
			d.Doubt()
			return snapshot, nil
		}
		if done, err := d.examine(ctx, &snapshot.Cluster, memory); err != nil || done {
			if snapshot.Cluster.Examined {
				d.publish(&snapshot.Cluster, doubts)
			}
			return snapshot, err
		}
	}
	return record.Snapshot{}, errors.New("etcd's history kept changing while it was read; check that all members belong to one etcd")
}

// examine returns false if it has changed etcd or the host's memory, and the cluster must be read again.
func (d *LossDetector) examine(ctx context.Context, view *record.ClusterView, memory Memory) (done bool, err error) {
	if tally.HasTwin(*view) { // first, as nothing else that fails may hide it
		d.leaveIdentityToTwin()
		return false, nil
	}
	if tally.IsRecorded(*view) || d.isOwnEvidenceRecorded(*view, memory.Evidence) {
		d.enter(view.Era.ID)
		return false, nil
	}
	var logIndex uint64
	checks := d.logIndexIsDue(*view)
	if checks {
		if logIndex, err = d.store.LogIndex(ctx); err != nil {
			return false, err
		}
	}
	stamp, evidence := tally.StampFor(*view, logIndex, memory.Reserve.Milliseconds()), memory.Evidence
	if evidence == tally.NoEvidence {
		evidence = tally.FindLoss(*view, logIndex)
	}
	switch {
	case evidence != tally.NoEvidence:
		return false, d.recordLoss(ctx, *view, memory, stamp, evidence)
	case view.Era.ID == "":
		// A full etcd cannot take the record. IDs do not need it, so the read goes on unexamined.
		return d.store.BeginEra(ctx, *view, record.Era{ID: rand.Text()}, stamp) != nil, nil
	}
	if !d.store.Accept(*view, stamp) {
		return false, nil
	}
	if amended, err := d.keepEarlierFreeze(ctx, *view, memory.Era); amended || err != nil {
		return false, err
	}
	d.restamp(ctx, *view, stamp)
	if checks {
		d.checked = logIndexCheck{era: view.Era.ID, reconnects: view.Reconnects, term: view.Term, revision: view.Revision}
	}
	view.Examined = true
	return true, nil
}

func (d *LossDetector) leaveIdentityToTwin() {
	if d.store.NewIdentity(); d.OnTwin != nil {
		d.OnTwin()
	}
}

// isOwnEvidenceRecorded is for a host that knows no era. A freeze that takes as much to end stands for its own.
func (d *LossDetector) isOwnEvidenceRecorded(view record.ClusterView, evidence tally.Evidence) bool {
	own := record.Frozen{Reason: tally.ReasonFor(evidence, d.store.Embedded())}
	return evidence != tally.NoEvidence && view.Remembered.Era == "" && view.FrozenByLoss() && tally.KeepFreeze(*view.Era.Frozen, &own) == *view.Era.Frozen
}

// logIndexIsDue checks a young log more often, so that its stamp soon outgrows a restored one.
func (d *LossDetector) logIndexIsDue(view record.ClusterView) bool {
	last := d.checked
	d.reads++
	farOn := view.Revision-last.revision > min(last.revision/2, revisionsPerLogIndexCheck)
	changed := view.Era.ID != last.era || d.store.Reconnects() != last.reconnects || view.Term > last.term
	return !d.store.Embedded() && (changed || farOn || d.reads%readsPerLogIndexCheck == 0)
}

// restamp keeps the stamp near the log's end with few writes. If it fails, the older stamp is still true.
func (d *LossDetector) restamp(ctx context.Context, view record.ClusterView, stamp record.LogStamp) {
	const leastStep = 4
	old := view.Stamp
	if stamp.ReserveMs > old.ReserveMs || stamp.Created != old.Created || stamp.Puts != old.Puts || stamp.Index >= old.Index+max(old.Index/8, leastStep) {
		stamp.Index = max(stamp.Index, old.Index)
		_ = d.store.Restamp(ctx, view, stamp)
	}
}

// recordLoss begins a frozen era. If another host wins the race, the next read shows its record.
func (d *LossDetector) recordLoss(ctx context.Context, view record.ClusterView, memory Memory, stamp record.LogStamp, evidence tally.Evidence) error {
	d.Doubt()
	if err := d.store.VouchIfNew(ctx, view); err != nil {
		return err
	}
	frozen := record.Frozen{
		ID: rand.Text(), Reason: tally.ReasonFor(evidence, d.store.Embedded()), Since: d.now().UTC().Truncate(time.Second), Cause: health.Loss{Evidence: evidence}.String(),
	}
	return d.store.BeginEra(ctx, view, tally.NextEra(rand.Text(), view, memory.Era, frozen), stamp)
}

func (d *LossDetector) enter(era string) {
	d.store.EnterEra(era)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.memory.Evidence, d.trusted = tally.NoEvidence, false
}

// keepEarlierFreeze amends a loss that was recorded by a host which did not know of the freeze before it.
func (d *LossDetector) keepEarlierFreeze(ctx context.Context, view record.ClusterView, known record.Era) (amended bool, err error) {
	if known.ID == view.Era.ID || !view.FrozenByLoss() {
		return false, nil
	}
	frozen := tally.KeepFreeze(*view.Era.Frozen, known.Frozen)
	if frozen == *view.Era.Frozen {
		return false, nil
	}
	if _, err = d.store.Freeze(ctx, view, frozen); errors.Is(err, registry.ErrClusterChanged) {
		err = nil
	}
	return true, err
}

func (d *LossDetector) publish(view *record.ClusterView, doubts int) {
	d.mu.Lock()
	self, was := &view.Self, d.latest.Self
	view.BackupJustEnded = d.noteBackups(*view)
	// The backup that had the entry may since have stopped.
	stillBackedUp := was.BackedUp && was.Identity == self.Identity && was.Listing == self.Listing
	self.BackedUp = self.Listing.Created != 0 && (stillBackedUp || tally.IsBackedUp(*view, self.Listing.Revision))
	d.mu.Unlock()
	if d.OnView != nil {
		d.OnView(*view)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest, d.memory.Era, d.trusted = *view, view.Era, d.doubts == doubts
	close(d.outdated)
	d.outdated = make(chan struct{})
	for _, views := range d.subscribers {
		retry.Signal(views)
	}
}

// noteBackups reports whether the other hosts' backups have only just ended. It needs the lock.
func (d *LossDetector) noteBackups(view record.ClusterView) (justEnded bool) {
	othersKeep := func(view record.ClusterView) bool {
		return slices.ContainsFunc(view.Backups, func(b record.Backup) bool { return b.Identity != view.Self.Identity })
	}
	if d.latest.Era.ID != view.Era.ID {
		d.backupsEndedAt = time.Time{}
	} else if othersKeep(d.latest) {
		d.backupsEndedAt = d.now()
	}
	return !othersKeep(view) && d.now().Sub(d.backupsEndedAt).Abs() < noticeTime
}
