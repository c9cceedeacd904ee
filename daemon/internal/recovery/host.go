package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/daemon/internal/recovery/journal"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	retryInterval = 500 * time.Millisecond
	// newBackupPatience is how long a refilled cluster stays frozen for want of a new backup.
	newBackupPatience = time.Minute
	followerPatience  = 3 * time.Second
	flushPatience     = 500 * time.Millisecond
	// Without a backup nothing waits for the list, and every host tidies it now and then.
	idleTidyInterval = 10 * time.Minute
)

// HostConfig is what a Host needs.
type HostConfig struct {
	Config
	// Store is for the Host alone, and has PutsBack set.
	Store   *counters.Store
	Quota   counter.Quota
	Journal *journal.Journal
	// FlushState makes the state file durable.
	FlushState func() error
	// BackupFile is in the state directory. KeepsBackups is false on a host whose disk does not last.
	BackupFile   statedir.File
	KeepsBackups bool
	// Describe adds to a report what the host knows of its IDs and its member of etcd.
	Describe func(*record.Report)
	Name     string
	LeaseTTL time.Duration
	Log      hclog.Logger
}

// Host is a running daemon's part in recovery: it keeps a backup if the fleet wants one, reports after a loss,
// refills etcd if its backup is the newest, and ends the freeze when nothing can be missing.
type Host struct {
	HostConfig
	// moved is set if the backup is another cluster's.
	moved         atomic.Bool
	refill        atomic.Pointer[record.Refill]
	trouble       backupTrouble
	followerViews <-chan struct{}
	// shownLapse is the journal's last lapse that a backup shows.
	shownLapse atomic.Pointer[journal.Lapse]
	// flushedListing is the last that the state file was flushed for.
	flushedListing atomic.Pointer[record.Listing]

	// backup is left to the follower while that runs.
	backup *backup.Backup

	// Used by Run alone.
	identity     string
	since        time.Time // when it first saw its present identity listed
	reported     bool
	merged       bool
	completeAt   time.Time
	tidiedAt     time.Time
	lastPass     passed
	stopFollower func()
	// followerEnded is closed once the last follower no longer uses the file. It is nil if Run has seen that.
	followerEnded <-chan struct{}
}

// NewHost returns a Host, which does nothing until Run.
func NewHost(config HostConfig) *Host {
	return &Host{HostConfig: config, followerViews: config.Views.Subscribe()}
}

// Move forgets the cluster that the host has left.
func (h *Host) Move() {
	h.Journal.Reset()
	_ = h.BackupFile.Remove() // now, as the next process would not know; openBackup tries again
	h.moved.Store(true)
}

// Keep journals an update. Its results may be handed out unless that fails.
func (h *Host) Keep(ctx context.Context, updated counters.Updated) (crowded bool, err error) {
	added, kept := h.Journal.Add(updated)
	if !kept {
		return false, registry.ErrHistoryLost
	}
	identity := updated.Write.Identity()
	h.Registry.ShowUpdates(identity, added.Updates)
	if err := h.flushUnconfirmedListing(); err != nil {
		return false, counters.UncertainError{Cause: fmt.Errorf("no backup knows that this host counts, and %w", err)}
	}
	if shown := h.shownLapse.Load(); added.Lapse == (journal.Lapse{}) || shown != nil && *shown == added.Lapse {
		return added.Crowded, nil
	}
	confirmed := false
	err = h.askBackups(ctx, func(view record.ClusterView, revision int64) bool {
		confirmed = tally.Confirmed(view).Revision >= revision
		return view.Self.Identity == identity && tally.IsBackedUp(view, revision)
	})
	if err == nil && !confirmed { // with no backup to wait for, the state file must show the lapse
		err = h.FlushState()
	}
	if err != nil {
		return false, counters.UncertainError{Cause: fmt.Errorf("this host's disk has not taken the write, and %w", err)}
	}
	h.shownLapse.Store(new(added.Lapse))
	return added.Crowded, nil
}

// flushUnconfirmedListing lets a host still know after a power cut that it has counted, if no backup shows that (tally's rule 11).
func (h *Host) flushUnconfirmedListing() error {
	view := h.Views.Latest()
	listing := view.Self.Listing
	if flushed := h.flushedListing.Load(); tally.Confirmed(view).Revision >= listing.Revision || flushed != nil && *flushed == listing {
		return nil
	}
	_ = h.Journal.Flush(flushPatience) // for a host that comes only after the thaw; a refill needs just the state file
	err := h.FlushState()
	if err == nil {
		h.flushedListing.Store(new(listing))
	}
	return err
}

// Frozen returns the freeze in force, or nil, without asking etcd.
func Frozen(cluster record.ClusterView, host *Host) *api.Freeze {
	freeze := cluster.Era.Frozen.Public()
	if host == nil || !cluster.FrozenByLoss() {
		return freeze
	}
	if refill := host.refill.Load(); refill != nil && refill.Era == cluster.Era.ID {
		freeze.Reported = heardHosts(*refill)
		if !cluster.Era.Frozen.Complete {
			freeze.Gaps = &refill.Gaps
		}
	}
	return freeze
}

func heardHosts(refill record.Refill) []string {
	return slices.Compact(append([]string{}, slices.Sorted(maps.Values(refill.Heard))...))
}

// Run works until ctx ends.
func (h *Host) Run(ctx context.Context) {
	defer h.unfollow()
	views := h.Views.Subscribe()
	for {
		wait, err := h.step(ctx, h.Views.Latest())
		wake := views
		if errors.Is(err, registry.ErrClusterChanged) || errors.Is(err, registry.ErrStale) {
			wait = retryInterval // the keeper reads again at once
		} else if err != nil {
			h.Log.Debug("recovery has to try again", "cause", err.Error())
			wait, wake = retry.Jitter(retryInterval), nil
		}
		if !retry.SleepOrWake(ctx, wait, wake) {
			return
		}
	}
}

// step returns how long to wait for the next, unless a view comes sooner.
func (h *Host) step(ctx context.Context, view record.ClusterView) (time.Duration, error) {
	if view.Self.Identity != h.identity || !tally.MayFollow(view) {
		h.unfollow()
	}
	if view.Self.Listing.Created == 0 {
		return time.Hour, nil
	}
	if view.Self.Identity != h.identity {
		h.identity, h.since, h.reported, h.merged, h.completeAt = view.Self.Identity, time.Now(), false, false, time.Time{}
	}
	if h.stopFollower == nil {
		if err := h.openBackup(); err != nil {
			return 0, err
		}
	}
	if view.Refilling() {
		wait, err := h.takePartInRefill(ctx, view)
		if errors.Is(err, frame.ErrDamaged) { // report again, with what is left
			h.backup, h.reported = nil, false
		}
		return wait, err
	}
	if err := h.settle(ctx, view); err != nil {
		return 0, err
	}
	if h.followerEnded == nil && h.KeepsBackups && tally.MayFollow(view) {
		h.follow(ctx)
	}
	if tally.EndsByItself(view.Era.Frozen) {
		return time.Second, h.heal(ctx, view)
	}
	return time.Hour, h.tidyList(ctx, view)
}

func (h *Host) openBackup() (err error) {
	if h.followerEnded != nil {
		select {
		case <-h.followerEnded: // its disk answers again
			h.followerEnded, h.backup, h.reported = nil, nil, false
		default:
			return nil
		}
	}
	if h.backup == nil {
		if h.backup, err = backup.Open(h.BackupFile); err != nil {
			h.Log.Error("cannot read this host's backup; going on without it", "cause", err.Error())
		}
	}
	if h.moved.Load() {
		if err := h.backup.Remove(); err != nil {
			return err
		}
		h.moved.Store(false)
	}
	return nil
}

func (h *Host) follow(ctx context.Context) {
	f, ended := &follower{Host: h, identity: h.identity, backup: h.backup}, make(chan struct{})
	ctx, h.stopFollower = context.WithCancel(ctx)
	h.followerEnded = ended
	go func() {
		defer close(ended)
		f.run(ctx)
	}()
}

// unfollow does not wait for a disk that hangs. The host then has no backup until it answers.
func (h *Host) unfollow() {
	if h.stopFollower == nil {
		return
	}
	h.stopFollower()
	h.stopFollower = nil
	select {
	case <-h.followerEnded:
		h.followerEnded = nil
	case <-time.After(followerPatience):
		h.Log.Error("this host's disk is not responding; going on without its backup")
		h.backup = &backup.Backup{}
	}
}

// heal ends the freeze once a backup has the refilled etcd, so that a second loss finds the fleet as ready as the first did.
func (h *Host) heal(ctx context.Context, view record.ClusterView) error {
	if h.completeAt.IsZero() {
		h.completeAt = time.Now()
	}
	if tally.Confirmed(view).Revision == 0 && time.Since(h.completeAt) < newBackupPatience {
		return nil
	}
	err := h.Registry.Thaw(ctx, view, record.Refill{}, true)
	if err == nil {
		h.Log.Warn("the fleet has refilled etcd, and nothing is missing; counters go on")
		h.Registry.Doubt()
	}
	return err
}

// tidyList strikes off the hosts that are gone, which a refill would otherwise wait for, and prunes their receipts.
func (h *Host) tidyList(ctx context.Context, view record.ClusterView) error {
	interval := idleTidyInterval
	if len(view.Backups) > 0 {
		if interval = 6 * h.LeaseTTL; view.Backups[0].Identity != view.Self.Identity {
			return nil
		}
	}
	if time.Since(h.tidiedAt) < interval || time.Since(h.since) < h.LeaseTTL || view.Closed() {
		return nil
	}
	h.tidiedAt = time.Now()
	someDead, manyReceipts, err := h.Registry.CountList(ctx)
	if err == nil && manyReceipts {
		err = h.Registry.PruneReceipts(ctx, view)
	}
	if err != nil || !someDead {
		return err
	}
	slots, err := h.Registry.ListSlots(ctx)
	if err != nil {
		return err
	}
	roster, err := h.Registry.ReadRoster(ctx)
	if err != nil {
		return err
	}
	return h.Registry.StrikeOff(ctx, view, tally.Gone(roster, slots.Slots, h.Now().UnixMilli()))
}
