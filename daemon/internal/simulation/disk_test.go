package simulation

import (
	"errors"
	"io"
	"slices"
	"testing/synctest"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
)

var (
	errDisk     = errors.New("input/output error")
	errDiskFull = errors.New("no space left on device")
)

// processDisk is the statedir.Disk of one process. Once the process is dead it changes nothing.
type processDisk struct {
	*statedirtest.Disk
	p *process
}

// fails decides the fate of one step of a write.
func (d processDisk) fails() bool {
	p := d.p
	if p.dead || p.burnFuse() {
		return true
	}
	if p.world.now < p.diskFailsUntil && p.world.oneIn(2) {
		p.suffer(failingDisk, "")
		p.diskFailed = true
		return true
	}
	return false
}

// Replace can fail before its rename, or after it.
func (d processDisk) Replace(content func(statedir.FileID) []byte) error {
	if d.p.world.now < d.p.diskFullUntil && d.State.Data != nil {
		d.p.suffer(fullDisk, "")
		return errDiskFull
	}
	if d.fails() || d.Disk.Replace(content) != nil || d.fails() {
		return errDisk
	}
	return nil
}

func (d processDisk) Overwrite(content func(statedir.FileID) []byte) error {
	w, old := d.p.world, d.State.Data
	if d.p.dead || old == nil {
		return errDisk
	}
	if !d.fails() {
		return d.Disk.Overwrite(content)
	}
	if w.enabled[tornWrite] {
		d.p.suffer(tornWrite, "")
		data := content(d.State.ID)
		// It tears near the start of either copy, as the rest is padding.
		torn := pick(w, 0, len(data)/2) + w.rand.IntN(pick(w, 64, 512, len(data)/2))
		d.State.Data = slices.Concat(data[:torn], old[min(torn, len(old)):])
	}
	return errDisk
}

func (d processDisk) OpenLive(name string) (statedir.Live, error) {
	if d.p.world.noMemory {
		return nil, statedir.ErrNoMemoryDir
	}
	live, err := d.Disk.OpenLive(name)
	return processLive{live, d.p}, err
}

type processLive struct {
	statedir.Live
	p *process
}

func (l processLive) Write(data []byte) error {
	if l.p.dead {
		return errDisk
	}
	return l.Live.Write(data)
}

func (d processDisk) File(name string) statedir.File { return processFile{d.Disk.File(name), d.p} }

// processFile is the journal's, which a goroutine of its own writes. So that the seed decides when,
// a write sleeps. Time in a run's bubble passes only when the run itself waits too.
type processFile struct {
	statedir.File
	p *process
}

func (f processFile) write(write func() error) error {
	if time.Sleep(time.Nanosecond); f.p.filesClosed.Load() {
		return errDisk
	}
	return write()
}

func (f processFile) Replace(durable bool, write func(io.Writer) error) error {
	return f.write(func() error { return f.File.Replace(durable, write) })
}

func (f processFile) Append(durable bool, data []byte) error {
	return f.write(func() error { return f.File.Append(durable, data) })
}

func awaitJournals() {
	time.Sleep(time.Microsecond)
	synctest.Wait() // this tells the race detector
}
