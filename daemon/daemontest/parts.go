package daemontest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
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
	reboots atomic.Int64

	mu      sync.Mutex
	failure error
	gate    chan struct{}
	current *faultyDisk
}

// FailWrites makes every write in the state directory fail with err.
func (d *Disk) FailWrites(err error) { d.with(func() { d.failure = err }) }

// StallWrites makes every such write hang until Mend.
func (d *Disk) StallWrites() { d.with(func() { d.gate = make(chan struct{}) }) }

// Mend ends every fault.
func (d *Disk) Mend() {
	d.with(func() {
		if d.gate != nil {
			close(d.gate)
		}
		d.failure, d.gate = nil, nil
	})
}

func (d *Disk) with(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *Disk) wrap(real statedir.Disk) statedir.Disk {
	d.current = &faultyDisk{Disk: real, faults: d}
	return d.current
}

// faultyDisk is the disk of one process.
type faultyDisk struct {
	statedir.Disk
	faults *Disk

	writing sync.RWMutex // shared by the writes in progress
	killed  bool
}

// kill returns once no write of this process can land any more.
func (d *faultyDisk) kill() {
	d.writing.Lock()
	defer d.writing.Unlock()
	d.killed = true
}

func (d *faultyDisk) unlessKilled(write func() error) error {
	d.writing.RLock()
	defer d.writing.RUnlock()
	if d.killed {
		return errors.New("killed")
	}
	return write()
}

func (d *faultyDisk) Boot() string { return fmt.Sprint(d.Disk.Boot(), "/", d.faults.reboots.Load()) }

func (d *faultyDisk) Replace(content func(statedir.FileID) []byte) error {
	return d.write(func() error { return d.Disk.Replace(content) })
}

func (d *faultyDisk) Overwrite(content func(statedir.FileID) []byte) error {
	return d.write(func() error { return d.Disk.Overwrite(content) })
}

func (d *faultyDisk) write(real func() error) (err error) {
	var gate chan struct{}
	d.faults.with(func() { gate, err = d.faults.gate, d.faults.failure })
	if gate != nil {
		<-gate
	}
	if err != nil {
		return err
	}
	return d.unlessKilled(real)
}

func (d *faultyDisk) OpenLive(name string) (statedir.Live, error) {
	live, err := d.Disk.OpenLive(name)
	if err != nil {
		return nil, err
	}
	return mortalLive{live, d}, nil
}

type mortalLive struct {
	statedir.Live
	disk *faultyDisk
}

func (l mortalLive) Write(data []byte) error {
	return l.disk.unlessKilled(func() error { return l.Live.Write(data) })
}

func (d *faultyDisk) File(name string) statedir.File { return faultyFile{d.Disk.File(name), d} }

type faultyFile struct {
	statedir.File
	disk *faultyDisk
}

// Replace may take long to gather its content, which must not hold up a kill.
func (f faultyFile) Replace(durable bool, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return f.disk.write(func() error {
		return f.File.Replace(durable, func(to io.Writer) error {
			_, err := content.WriteTo(to)
			return err
		})
	})
}

func (f faultyFile) Append(durable bool, data []byte) error {
	return f.disk.write(func() error { return f.File.Append(durable, data) })
}

func (f faultyFile) Remove() error { return f.disk.write(f.File.Remove) }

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
