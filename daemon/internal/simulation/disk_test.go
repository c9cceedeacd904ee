package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"snowflaked/clockguard"
)

var errDisk = errors.New("input/output error")

// file is absent while its data is nil.
type file struct {
	data []byte
	id   clockguard.FileID
}

func (f file) clone() file { return file{slices.Clone(f.data), f.id} }

func (f file) read() ([]byte, clockguard.FileID, error) {
	if f.data == nil {
		return nil, clockguard.FileID{}, fs.ErrNotExist
	}
	return slices.Clone(f.data), f.id, nil
}

// directory is a state directory's two files.
type directory struct{ state, claims file }

func (d directory) clone() directory { return directory{d.state.clone(), d.claims.clone()} }

// newFile is a file as a rename or a copy makes it.
func (h *host) newFile(data []byte) file {
	return file{slices.Clone(data), clockguard.FileID{Device: 1, Inode: h.world.nextSerial(), ChangedNs: h.clock.Read().WallNs}}
}

// overwritten is a file after a backup is poured into it: the inode is the old one, the change time is not.
func (h *host) overwritten(old, backup file) file {
	restored := h.newFile(backup.data)
	restored.id.Inode = backup.id.Inode
	if old.data != nil {
		restored.id.Inode = old.id.Inode
	}
	return restored
}

// sync makes what the kernel holds durable.
func (h *host) sync() {
	h.durable.state = file{append(h.durable.state.data[:0], h.files.state.data...), h.files.state.id}
	h.durable.claims, h.flushedID = h.files.claims, h.highestID
}

// loseUnflushed leaves each file as it was flushed, as it was written, or for the state file a mix.
func (h *host) loseUnflushed() {
	w, written, flushed := h.world, h.files.state, h.durable.state
	h.files = directory{pick(w, flushed, flushed, flushed, written).clone(), pick(w, h.durable.claims, h.files.claims)}
	if written.data != nil && len(written.data) == len(flushed.data) && w.enabled[tornWrite] && w.oneIn(3) {
		h.suffer(tornWrite, "at the power cut")
		h.files.state = flushed.clone()
		copy(h.files.state.data, written.data[:w.tearPoint(len(written.data))])
	}
	w.seeIf(unflushedWriteLost, !bytes.Equal(h.files.state.data, written.data))
}

// tearPoint favours the start of each half of the state file, as the rest is padding.
func (w *world) tearPoint(length int) int {
	return pick(w, 0, length/2) + w.rand.IntN(pick(w, 64, 512, length/2))
}

// disk is the clockguard.Disk of one process. Once the process is dead it changes nothing.
type disk struct{ *process }

// fails decides the fate of an operation that changes the disk.
func (d disk) fails() bool {
	if d.dead || d.burnFuse() {
		return true
	}
	if d.world.now < d.diskFailsUntil && !d.world.oneIn(3) {
		d.suffer(failingDisk, "")
		d.diskFailed = true
		return true
	}
	return false
}

func (d disk) Path() string { return "/state/" + d.name }
func (d disk) Boot() string { return fmt.Sprint("boot-", d.boot) }
func (d disk) NowNs() int64 { return d.clock.Read().WallNs }

func (d disk) ReadState() ([]byte, clockguard.FileID, error)  { return d.files.state.read() }
func (d disk) ReadClaims() ([]byte, clockguard.FileID, error) { return d.files.claims.read() }

func (d disk) CreateState(data []byte) error {
	if d.fails() {
		return errDisk
	}
	d.files.state = d.newFile(data)
	d.sync()
	return nil
}

func (d disk) WriteState(data []byte) (err error) {
	if d.dead {
		return errDisk
	}
	d.flushSoon()
	if d.fails() {
		if err = errDisk; !d.world.enabled[tornWrite] || d.world.oneIn(2) {
			return err
		}
		d.suffer(tornWrite, "")
		data, d.reservations = data[:d.world.tearPoint(len(data))], nil
	}
	// A tear before the first changed byte is a write that did not happen.
	if state := &d.files.state; err == nil || !bytes.HasPrefix(state.data, data) {
		copy(state.data, data)
		state.id.ChangedNs = d.NowNs()
	}
	d.claimsUnrecorded = false
	return err
}

func (d disk) FlushState() error {
	if d.fails() {
		return errDisk
	}
	if d.world.now < d.flushStallsUntil {
		d.suffer(stalledFlush, "")
		return clockguard.ErrStalled
	}
	d.sync()
	return nil
}

func (d disk) ReplaceClaims(data []byte) (clockguard.FileID, error) {
	if d.fails() {
		return clockguard.FileID{}, errDisk
	}
	d.files.claims, d.claimsUnrecorded = d.newFile(data), true
	return d.files.claims.id, nil
}

func (d disk) RemoveClaims() error {
	if d.fails() {
		return errDisk
	}
	// Only a host that is stopping and has just heard from etcd may give up its reservation.
	if d.files.claims = (file{}); d.stopping && d.reachedEtcd {
		d.reservations = nil
	}
	return nil
}
