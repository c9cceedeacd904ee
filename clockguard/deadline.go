package clockguard

import (
	"sync"
	"time"
)

// WithDeadline makes the writes of a disk fail with ErrStalled instead of hanging,
// so that a frozen file system causes refusals and not silence.
func WithDeadline(disk Disk, limit time.Duration) Disk {
	d := &deadlineDisk{Disk: disk, write: newLane(limit), flush: newLane(limit), claims: newLane(limit)}
	d.writePending = func() error { return disk.WriteState(d.pending) }
	return d
}

type deadlineDisk struct {
	Disk
	// A slow flush is common and must not hold up writes, hence a lane each.
	write, flush, claims *lane

	pending      []byte // a copy, because a stalled write outlives its caller's buffer
	writePending func() error
}

func (d *deadlineDisk) WriteState(data []byte) error {
	return d.write.run(func() { d.pending = append(d.pending[:0], data...) }, d.writePending)
}

func (d *deadlineDisk) FlushState() error { return d.flush.run(func() {}, d.Disk.FlushState) }

func (d *deadlineDisk) RemoveClaims() error { return d.claims.run(func() {}, d.Disk.RemoveClaims) }

func (d *deadlineDisk) ReplaceClaims(data []byte) (FileID, error) {
	var id FileID
	err := d.claims.run(func() {}, func() (err error) {
		id, err = d.Disk.ReplaceClaims(data)
		return err
	})
	if err != nil {
		return FileID{}, err
	}
	return id, nil
}

// lane runs one operation at a time, so one that was given up on cannot land after a later one.
type lane struct {
	limit time.Duration
	timer *time.Timer
	done  chan error

	mu        sync.Mutex
	abandoned bool
}

func newLane(limit time.Duration) *lane {
	return &lane{limit: limit, timer: time.NewTimer(limit), done: make(chan error, 1)}
}

func (l *lane) run(prepare func(), operation func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.abandoned {
		select {
		case <-l.done: //nolint:errcheck // its caller was told ErrStalled
			l.abandoned = false
		default:
			return ErrStalled
		}
	}
	prepare()
	go func() { l.done <- operation() }()
	// Waiting in two halves keeps a pause of the whole process from looking like a stall.
	defer l.timer.Stop()
	for range 2 {
		l.timer.Reset(l.limit / 2)
		select {
		case err := <-l.done:
			return err
		case <-l.timer.C:
		}
	}
	l.abandoned = true
	return ErrStalled
}
