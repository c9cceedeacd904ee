package daemontest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/clockguard"
)

// Clock is the host's clock with an offset on the wall time.
type Clock struct {
	base clockguard.Clock
	skew atomic.Int64
}

// Skew steps the wall clock to d from the true time.
func (c *Clock) Skew(d time.Duration) { c.skew.Store(int64(d)) }

// Read implements clockguard.Clock.
func (c *Clock) Read() clockguard.Reading {
	now := c.base.Read()
	now.WallNs += c.skew.Load()
	return now
}

// Disk injects faults between a daemon and its real state directory.
type Disk struct {
	keepClaims atomic.Bool
	reboots    atomic.Int64

	mu                 sync.Mutex
	writeErr, flushErr error
	writeGate          chan struct{}
	flushGate          chan struct{}
}

// FailWrites makes every write fail with err.
func (d *Disk) FailWrites(err error) { d.with(func() { d.writeErr = err }) }

// FailFlushes makes every flush fail with err.
func (d *Disk) FailFlushes(err error) { d.with(func() { d.flushErr = err }) }

// StallWrites makes every write hang until Mend.
func (d *Disk) StallWrites() { d.with(func() { d.writeGate = make(chan struct{}) }) }

// StallFlushes makes every flush hang until Mend.
func (d *Disk) StallFlushes() { d.with(func() { d.flushGate = make(chan struct{}) }) }

// Reboot makes the next daemon see another boot.
func (d *Disk) Reboot() { d.reboots.Add(1) }

// Mend ends every fault.
func (d *Disk) Mend() {
	d.with(func() {
		for _, gate := range []chan struct{}{d.writeGate, d.flushGate} {
			if gate != nil {
				close(gate)
			}
		}
		d.writeErr, d.flushErr, d.writeGate, d.flushGate = nil, nil, nil, nil
	})
}

func (d *Disk) with(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *Disk) fault(flush bool) (err error) {
	var gate chan struct{}
	d.with(func() {
		if gate, err = d.writeGate, d.writeErr; flush {
			gate, err = d.flushGate, d.flushErr
		}
	})
	if gate != nil {
		<-gate
	}
	return err
}

func (d *Disk) wrap(real clockguard.Disk) clockguard.Disk { return faultyDisk{real, d} }

type faultyDisk struct {
	clockguard.Disk
	faults *Disk
}

func (d faultyDisk) Boot() string { return fmt.Sprint(d.Disk.Boot(), "/", d.faults.reboots.Load()) }

func (d faultyDisk) CreateState(data []byte) error { return d.write(d.Disk.CreateState, data) }

func (d faultyDisk) WriteState(data []byte) error { return d.write(d.Disk.WriteState, data) }

func (d faultyDisk) write(real func([]byte) error, data []byte) error {
	if err := d.faults.fault(false); err != nil {
		return err
	}
	return real(data)
}

func (d faultyDisk) FlushState() error {
	if err := d.faults.fault(true); err != nil {
		return err
	}
	return d.Disk.FlushState()
}

func (d faultyDisk) ReplaceClaims(data []byte) (clockguard.FileID, error) {
	if err := d.faults.fault(false); err != nil {
		return clockguard.FileID{}, err
	}
	return d.Disk.ReplaceClaims(data)
}

// A daemon that cannot erase its claim does not release it, which is how Kill imitates a crash.
func (d faultyDisk) RemoveClaims() error {
	if d.faults.keepClaims.Load() {
		return errors.New("killed")
	}
	return d.Disk.RemoveClaims()
}

// Log collects what a daemon logs.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(entry []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(entry)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
