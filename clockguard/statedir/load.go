package statedir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"snowflaked/clockguard"
)

// powerCutMargin covers what was issued after the last flush of an earlier boot.
const powerCutMargin = 2 * time.Second

// Origin is how the state came to this process. Package claim draws the conclusions.
type Origin struct {
	// Copied is set if the record is not in the file that it was written into, or another daemon is running from it.
	Copied bool
	// RolledBack is set if the live record shows that a later state file has been written.
	RolledBack bool
	Recovered  bool // "snowflaked recover" wrote it
	SameBoot   bool
	SameDevice bool
	Witnessed  bool // the live record shows that it is the latest state
	Stopped    bool // its process wrote it after the last ID
	HasEtcd    bool
	Missing    bool // there is no state file, or "snowflaked recover" replaced an unreadable one
	Damaged    bool // one of the two copies of the record was unreadable
}

// IsOriginal reports whether the process that wrote the state has certainly ended, and none has run from it since.
// A machine image or a cloned volume looks like a reboot or a remount, and its original may be running.
func (o Origin) IsOriginal() bool {
	return !o.Copied && !o.RolledBack && o.SameBoot && (o.SameDevice || o.Witnessed)
}

// Load reads the state. It changes nothing on the disk until Begin.
func Load(disk Disk, clock clockguard.Clock) (*State, error) {
	s := &State{disk: disk, clock: clock, dirty: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
	switch err := s.read(); {
	case errors.Is(err, fs.ErrNotExist):
		s.origin.Missing = true
	case errors.Is(err, errNewerFormat):
		return nil, fmt.Errorf("cannot use the state file in %s: %w; run that version again", disk.Path(), err)
	case errors.Is(err, errDamaged):
		return nil, fmt.Errorf("cannot use the state file in %s: %w; check that the clock is right, then run: snowflaked recover --state-dir %[1]s", disk.Path(), err)
	case err != nil:
		return nil, unwritable(disk.Path(), err)
	}
	if !s.origin.Copied {
		s.consultLive()
	}
	if s.origin.Copied {
		s.record.Directory = rand.Text()
		s.live, s.noLive = disk.OpenLive(s.record.Directory)
	}
	r := &s.record
	r.LastIssuedMs = s.boundOnIssued()
	r.Run, r.Boot, r.MaxOffset = rand.Text(), disk.Boot(), 0
	r.Stopped, r.Recovered, r.Copied, r.Missing = false, false, false, false
	return s, nil
}

// read fills in the record, and what the disk alone shows of its origin.
func (s *State) read() error {
	s.record.Directory, s.origin.HasEtcd = rand.Text(), s.disk.HasEtcd()
	data, file, err := s.disk.Read()
	if err != nil {
		return err
	}
	stored, copies, err := decodeState(data)
	if err != nil {
		return err
	}
	if stored.old != nil {
		stored.migrate(s.disk, file, copies == 2)
	}
	s.record = stored
	s.origin = Origin{
		Copied: stored.Copied || !stored.File.sameFile(file), Recovered: stored.Recovered, Stopped: stored.Stopped,
		SameBoot: stored.Boot == s.disk.Boot(), SameDevice: stored.File.Device == file.Device,
		HasEtcd: s.origin.HasEtcd, Missing: stored.Missing, Damaged: copies < 2,
	}
	return nil
}

// consultLive compares the record with the live one, and takes over what that knows better.
func (s *State) consultLive() {
	r := &s.record
	if s.live, s.noLive = s.disk.OpenLive(r.Directory); s.noLive != nil {
		s.origin.Copied = errors.Is(s.noLive, ErrLocked)
		return
	}
	live := decodeLive(s.live.Read())
	s.origin.RolledBack = live.Flushed > r.Generation
	// The live record of another run is old: a process that could not see it has run since.
	s.origin.Witnessed = live.Run != "" && live.Run == r.Run && s.origin.SameBoot && !s.origin.RolledBack
	if s.origin.Witnessed || s.origin.RolledBack && !s.origin.Recovered {
		if !live.whole && live.Seen.Era == r.Seen.Era {
			live.Seen.Writes = r.Seen.Writes
		}
		r.LastIssuedMs, r.Seen, r.Journal = max(r.LastIssuedMs, live.LastIssuedMs), live.Seen, max(r.Journal, live.Journal)
	}
	r.Generation = max(r.Generation, live.Flushed)
}

// boundOnIssued returns a time that no ID of the last process is later than.
func (s *State) boundOnIssued() int64 {
	r := &s.record
	switch {
	case s.origin.Witnessed || s.origin.Stopped:
		return r.LastIssuedMs
	case s.origin.SameBoot && r.MaxOffset != 0:
		// This is the most that its clock could read now, had it lived.
		return max(r.LastIssuedMs, (s.clock.Read().Mono + r.MaxOffset).Milliseconds())
	case !s.origin.SameBoot && r.LastIssuedMs > 0:
		return r.LastIssuedMs + powerCutMargin.Milliseconds()
	}
	return r.LastIssuedMs
}

// Recover drops the last issued time, voids the claims, and lets the directory join another cluster.
// It returns that time if it was readable.
func Recover(disk Disk) (lastIssuedMs int64, err error) {
	s := &State{disk: disk}
	switch err := s.read(); {
	case errors.Is(err, errNewerFormat):
		return 0, fmt.Errorf("cannot use the state file in %s: %w; run that version's recover", disk.Path(), err)
	case errors.Is(err, errDamaged):
		s.record.Missing = true
	case err != nil:
		return 0, fmt.Errorf("nothing to recover in %s: %w; name the daemon's directory with --state-dir", disk.Path(), err)
	}
	r := s.record
	r.Run, r.Generation, r.Recovered, r.Copied = rand.Text(), r.Generation+1, true, s.origin.Copied
	r.LastIssuedMs, r.MaxOffset = 0, 0
	r.Memo.Slots, r.Memo.MayMove = nil, true
	if err := s.write(r); err != nil {
		return 0, unwritable(disk.Path(), err)
	}
	return s.record.LastIssuedMs, nil
}
