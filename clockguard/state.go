package clockguard

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"
)

// powerCutMargin covers what was issued after the last flush of an earlier boot.
const powerCutMargin = 2 * time.Second

// State is the daemon's memory on disk. It is safe for concurrent use.
type State struct {
	disk      Disk
	resumable []byte
	damaged   bool
	dirty     chan struct{}

	mu           sync.Mutex
	lastIssuedMs int64
	details      details
	detailsJSON  []byte
	buffer       []byte
	writeErr     error
	flushErr     error
}

// Open loads the state, or creates it in a new directory, and proves that it can be written.
func Open(disk Disk) (*State, error) {
	s := &State{disk: disk, dirty: make(chan struct{}, 1)}
	data, file, err := disk.ReadState()
	if errors.Is(err, fs.ErrNotExist) {
		return s, s.create(Memo{})
	} else if err != nil {
		return nil, unwritable(disk.Path(), err)
	}
	stored, intact, err := decodeState(data)
	if errors.Is(err, errNewerFormat) {
		return nil, fmt.Errorf("cannot use the state file in %s: %w; run that version again", disk.Path(), err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the state file in %s: %w; check that the clock is right, then run: snowflaked recover --state-dir %[1]s", disk.Path(), err)
	}
	s.lastIssuedMs, s.damaged = stored.LastIssuedMs, !intact
	if stored.Details.Boot != disk.Boot() && s.lastIssuedMs > 0 {
		s.lastIssuedMs += powerCutMargin.Milliseconds()
	}
	if !intact {
		return s, s.create(stored.Details.Memo)
	}
	kept := details{Memo: stored.Details.Memo, Boot: disk.Boot(), Self: file.place()}
	s.resumable, kept.Claims = claimsLeftBy(stored, file, disk)
	if err := s.update(func(d *details) { *d = kept }); err != nil {
		return nil, unwritable(disk.Path(), err)
	}
	return s, nil
}

// claimsLeftBy returns the stored claims only if this boot's dead process left these very files.
//
// A reboot may have lost issued ticks from the state file (rule 8). A copy or a restored backup
// holds a claim that somebody else may be using or that was released since (rule 7). The claim
// file is known by its identity. The state file is known by its inode, and as it changes all the
// time, by its change time agreeing with the time of writing in its record.
func claimsLeftBy(stored record, stateFile FileID, disk Disk) ([]byte, FileID) {
	const coarsestStamp, slowestWrite = time.Second, 100 * time.Millisecond
	lag := time.Duration(stateFile.ChangedNs - stored.WrittenNs)
	claims, claimFile, err := disk.ReadClaims()
	sameBoot := stored.Details.Boot == disk.Boot()
	sameFiles := err == nil && claimFile == stored.Details.Claims &&
		stateFile.place() == stored.Details.Self && -coarsestStamp <= lag && lag <= slowestWrite
	if sameBoot && sameFiles {
		return claims, claimFile
	}
	return nil, FileID{}
}

// Recover drops the last issued time and the stored claims, and returns that time if it was readable.
func Recover(disk Disk) (lastIssuedMs int64, err error) {
	data, _, err := disk.ReadState()
	if err != nil {
		return 0, fmt.Errorf("nothing to recover in %s: %w; name the daemon's directory with --state-dir", disk.Path(), err)
	}
	stored, _, err := decodeState(data)
	if errors.Is(err, errNewerFormat) {
		return 0, fmt.Errorf("cannot use the state file in %s: %w; run that version's recover", disk.Path(), err)
	}
	if err := disk.RemoveClaims(); err != nil {
		return 0, unwritable(disk.Path(), err)
	}
	stored.Details.Slots = nil
	return stored.LastIssuedMs, (&State{disk: disk}).create(stored.Details.Memo)
}

func (s *State) create(memo Memo) (err error) {
	s.details = details{Memo: memo, Boot: s.disk.Boot()}
	if s.detailsJSON, err = json.Marshal(s.details); err != nil {
		return err
	}
	if s.buffer, err = encodeState(s.buffer, s.lastIssuedMs, s.disk.NowNs(), s.detailsJSON); err != nil {
		return err
	}
	if err := s.disk.CreateState(s.buffer); err != nil {
		return unwritable(s.disk.Path(), err)
	}
	_, file, err := s.disk.ReadState()
	s.details.Self = file.place() // written with the first claim
	return err
}

// Path names the state directory.
func (s *State) Path() string { return s.disk.Path() }

// WasDamaged reports whether Open found one of the two copies of the record damaged.
func (s *State) WasDamaged() bool { return s.damaged }

// LastIssuedMs returns a time that no issued ID is later than, or 0.
func (s *State) LastIssuedMs() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastIssuedMs
}

// RecordIssued sets the last issued time. No ID of a later tick than the
// one recorded before may leave until it has returned nil.
func (s *State) RecordIssued(unixMs int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flushErr != nil && !errors.Is(s.flushErr, ErrStalled) {
		return s.flushErr
	}
	return s.write(unixMs)
}

// Memo returns what was last remembered.
func (s *State) Memo() Memo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.details.Memo
}

// Remember stores a memo.
func (s *State) Remember(memo Memo) error { return s.update(func(d *details) { d.Memo = memo }) }

// ResumableClaims returns what the last process stored, if it is safe to resume.
func (s *State) ResumableClaims() []byte { return s.resumable }

// StoreClaims keeps claims for the next process, should this one die.
func (s *State) StoreClaims(claims []byte) error {
	file, err := s.disk.ReplaceClaims(claims)
	if err != nil {
		return err
	}
	return s.update(func(d *details) { d.Claims = file })
}

// EraseClaims makes sure that no later process resumes the stored claims.
func (s *State) EraseClaims() error { return s.disk.RemoveClaims() }

func (s *State) update(change func(*details)) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.details)
	if s.detailsJSON, err = json.Marshal(s.details); err != nil {
		return err
	}
	return s.write(s.lastIssuedMs)
}

func (s *State) write(lastIssuedMs int64) error {
	if s.buffer, s.writeErr = encodeState(s.buffer, lastIssuedMs, s.disk.NowNs(), s.detailsJSON); s.writeErr == nil {
		s.writeErr = s.disk.WriteState(s.buffer)
	}
	if s.writeErr == nil {
		s.lastIssuedMs = lastIssuedMs
	}
	s.markDirty()
	return s.writeErr
}
