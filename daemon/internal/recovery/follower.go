package recovery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// followInterval is how far a backup is behind a busy etcd. A watch that stayed open would cost etcd a quarter of its speed.
	followInterval = time.Second
	// idleInterval is how often a backup shows that it is alive while nothing changes.
	idleInterval = time.Minute
	// leastInterval keeps a crowd of newcomers from making a backup run without pause.
	leastInterval = 20 * time.Millisecond
	// followPatience ends a watch that will never reach its revision.
	followPatience = 10 * time.Second
	// restAfterFailure is how long a host whose disk has failed leaves the backups to others.
	restAfterFailure = 30 * time.Second
	maxFailures      = 10
)

// backupTrouble is why a host should not be relied on for a backup now.
type backupTrouble struct {
	mu sync.Mutex
	// busySince is when a backup that others wait for began to catch up, or zero.
	busySince time.Time
	failedAt  time.Time
	failure   error
}

func (t *backupTrouble) with(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// CanBackUp reports whether the host is able to keep a backup now. Newcomers wait for it while it says so.
func (h *Host) CanBackUp() (can bool) {
	t := &h.trouble
	t.with(func() {
		stalled := !t.busySince.IsZero() && time.Since(t.busySince) > h.LeaseTTL/2
		can = h.KeepsBackups && !stalled && (t.failure == nil || time.Since(t.failedAt) > restAfterFailure)
	})
	return can
}

// BackupFailure returns why the host's backup could not be written, if it could not.
func (h *Host) BackupFailure() (err error) {
	h.trouble.with(func() { err = h.trouble.failure })
	return err
}

// follower keeps a host's backup under one identity, while the fleet has a place for it.
type follower struct {
	*Host
	identity string
	// backup is its own, since the host gives up on a follower whose disk hangs.
	backup *backup.Backup
	// failures counts the tries in a row that failed while etcd was there.
	failures int
}

func (f *follower) run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := f.step(ctx); err != nil && ctx.Err() == nil {
			f.Log.Debug("the backup has to try again", "cause", err.Error())
			pause := retryInterval
			if errors.Is(err, registry.ErrClusterChanged) || errors.Is(err, registry.ErrStale) {
				pause = leastInterval
			}
			retry.Sleep(ctx, retry.Jitter(pause))
		}
	}
}

func (f *follower) step(ctx context.Context) error {
	view, err := f.Views.Cluster(ctx)
	if err != nil {
		return err
	}
	own, keeps := view.OwnBackup()
	switch {
	case view.Self.Identity != f.identity || !tally.MayFollow(view):
		return registry.ErrStale // Run is about to end this
	case !keeps:
		return f.seekPlace(ctx, view)
	case own.Confirmed.Revision == 0 && !tally.IsBackedUp(view, own.Created):
		retry.Sleep(ctx, retryInterval/5)
		_, err = f.Views.Read(ctx)
		return err
	}
	f.trouble.with(func() { f.trouble.busySince = time.Now() })
	news, err := f.catchUp(ctx, view)
	f.trouble.with(func() { f.trouble.busySince = time.Time{} })
	if f.countFailure(ctx, err); err != nil {
		return err
	}
	first, position := own.Confirmed.Revision == 0, f.backup.Position()
	f.Journal.Need(position.Write) // others are about to rely on it, and the file may yet be harmed
	own.Confirmed, own.At = position.Write, position.At
	if err = f.Registry.ConfirmBackup(ctx, view, own); err == nil && first {
		_, err = f.Views.Read(ctx)
	}
	if err != nil {
		return err
	}
	f.pause(ctx, position.Write.Revision, news)
	return nil
}

// countFailure gives up the place of a backup that keeps failing, such as one whose role may not watch.
func (f *follower) countFailure(ctx context.Context, err error) {
	if f.failures++; err == nil {
		f.failures = 0
	} else if _, away := f.Views.Read(ctx); away != nil {
		f.failures = 0
	} else if f.failures >= maxFailures {
		_ = f.noteFailure(err)
	}
}

// pause returns when the next catching up is due. It is sooner if a host may be waiting for it.
func (f *follower) pause(ctx context.Context, after int64, busy bool) {
	longest := idleInterval
	if busy {
		longest = followInterval
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	if retry.Sleep(ctx, leastInterval) && f.Registry.AwaitChange(ctx, after, busy) != nil {
		retry.Sleep(ctx, retryInterval)
	}
}

// seekPlace copies etcd before it takes a place, so that nobody waits for the copy.
func (f *follower) seekPlace(ctx context.Context, view record.ClusterView) error {
	_, takes, err := f.takesPlace(ctx, view)
	if err != nil {
		return err
	}
	if !takes {
		if tally.IsSpare(f.backup.Position().Write, view) {
			return f.backup.Remove()
		}
		retry.SleepOrWake(ctx, f.LeaseTTL, f.followerViews)
		return nil
	}
	if _, err := f.catchUp(ctx, view); err != nil {
		return err
	}
	if view, err = f.Views.Read(ctx); err != nil {
		return err
	}
	displaced, takes, err := f.takesPlace(ctx, view)
	if err != nil || !takes || view.Self.Identity != f.identity {
		return err
	}
	if err := f.Registry.StartBackup(ctx, view, record.BackupKey{Host: f.Name, Member: view.Self.Alive.Member, Era: view.Era.ID}, displaced); err != nil {
		return err
	}
	_, err = f.Views.Read(ctx)
	return err
}

func (f *follower) takesPlace(ctx context.Context, view record.ClusterView) (displaced string, takes bool, err error) {
	if !tally.HasPlace(view) || !view.Self.Alive.Willing || !f.CanBackUp() {
		return "", false, nil
	}
	roster, err := f.Registry.ReadRoster(ctx)
	displaced, takes = tally.TakesPlace(view, roster)
	return displaced, takes && err == nil, err
}

// catchUp brings the backup on the disk up to a new write of this host's, and reports whether anything had changed.
func (f *follower) catchUp(ctx context.Context, view record.ClusterView) (news bool, err error) {
	through, err := f.Registry.Touch(ctx, view)
	if err != nil {
		return false, err
	}
	position := backup.Position{Write: through, Earlier: view.Era.Earlier, At: f.Now().UTC().Truncate(time.Millisecond)}
	// Tally's rule 10: this write passes only if etcd still has the first, and so all that was read in between is of one history.
	test := func() error {
		if _, err := f.Registry.Touch(ctx, view); err != nil {
			return err
		}
		_, err := f.Views.Cluster(ctx) // after a new connection it looks at the log index too
		if err == nil && f.Registry.Identity() != f.identity {
			err = registry.ErrStale
		}
		return err
	}
	changes, err := f.readChanges(ctx, through)
	if errors.Is(err, registry.ErrFarBehind) {
		return true, f.copyAll(ctx, position, test)
	}
	if err == nil {
		err = test()
	}
	if err != nil {
		return false, err
	}
	err = f.backup.Append(position, changes)
	if errors.Is(err, frame.ErrDamaged) {
		return true, f.copyAll(ctx, position, test)
	}
	return slices.ContainsFunc(changes, registry.IsNews), f.noteFailure(err)
}

func (f *follower) readChanges(ctx context.Context, through record.Write) ([]record.Entry, error) {
	last := f.backup.Position().Write
	// A backup from the disk may be of a history that etcd has lost, unknown to the rest of the state directory.
	if last.Era != through.Era || last.Identity() != f.identity {
		return nil, registry.ErrFarBehind
	}
	ctx, cancel := context.WithTimeout(ctx, followPatience)
	defer cancel()
	return f.Registry.Follow(ctx, last.Revision, through)
}

func (f *follower) copyAll(ctx context.Context, position backup.Position, test func() error) error {
	var readErr error
	err := f.backup.Replace(position, func(add func(record.Entry) error) (writeErr error) {
		readErr = f.Registry.Copy(ctx, position.Write.Revision, func(page []record.Entry) error {
			for n := 0; n < len(page) && writeErr == nil; n++ {
				writeErr = add(page[n])
			}
			return writeErr
		})
		if writeErr != nil {
			readErr = nil
			return writeErr
		}
		if readErr == nil {
			readErr = test()
		}
		return readErr
	})
	if etcdconn.IsCompacted(readErr) {
		_ = f.Registry.KeepHistory(ctx, keepHistoryFor) // for the next try
	}
	if readErr != nil {
		return readErr
	}
	return f.noteFailure(err)
}

// noteFailure takes the outcome of a write of the backup, which may be nil. After a failure the keeper gives up the host's place.
func (f *follower) noteFailure(err error) error {
	f.trouble.with(func() { f.trouble.failure, f.trouble.failedAt = err, time.Now() })
	if err != nil {
		f.Registry.Doubt()
	}
	return err
}
