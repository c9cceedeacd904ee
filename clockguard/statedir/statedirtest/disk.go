// Package statedirtest is a state directory in memory, for tests and simulations.
package statedirtest

import (
	"io/fs"
	"strconv"

	"snowflaked/clockguard/statedir"
)

// File is a state file. It is absent while Data is nil. Data is never changed in place, so a File can be kept as a backup.
type File struct {
	Data []byte
	ID   statedir.FileID
}

// Disk is a statedir.Disk whose fields a test may set. Its zero value is an empty directory.
type Disk struct {
	State File
	// Memory is the live records by name. They are changed in place. Setting it to nil loses them.
	Memory map[string][]byte
	Boots  int
	Etcd   bool
	// Failure, if set, fails every write of the state file.
	Failure error
	Writes  int
	// Files is the directory's other files.
	Files Files

	files uint64
}

// NewFile returns a file as a rename or a copy makes it. Inode numbers are reused at once, as on ext4.
func (d *Disk) NewFile(data []byte) File {
	d.files++
	return File{Data: data, ID: statedir.FileID{Device: d.State.ID.Device, Inode: 1 + d.files%2, BirthNs: int64(d.files)}}
}

// Reboot loses the live records and what was not written durably, and changes the boot.
func (d *Disk) Reboot() {
	d.Boots, d.Memory = d.Boots+1, nil
	d.Files.cutPower()
}

// Path implements statedir.Disk.
func (d *Disk) Path() string { return "/state" }

// Boot implements statedir.Disk.
func (d *Disk) Boot() string { return strconv.Itoa(d.Boots) }

// HasEtcd implements statedir.Disk.
func (d *Disk) HasEtcd() bool { return d.Etcd }

// Read implements statedir.Disk.
func (d *Disk) Read() ([]byte, statedir.FileID, error) {
	if d.State.Data == nil {
		return nil, statedir.FileID{}, fs.ErrNotExist
	}
	return d.State.Data, d.State.ID, nil
}

// Replace implements statedir.Disk.
func (d *Disk) Replace(content func(statedir.FileID) []byte) error {
	return d.write(d.NewFile(nil).ID, content)
}

// Overwrite implements statedir.Disk.
func (d *Disk) Overwrite(content func(statedir.FileID) []byte) error {
	if d.State.Data == nil {
		return fs.ErrNotExist
	}
	return d.write(d.State.ID, content)
}

func (d *Disk) write(id statedir.FileID, content func(statedir.FileID) []byte) error {
	if d.Failure == nil {
		d.State, d.Writes = File{Data: content(id), ID: id}, d.Writes+1
	}
	return d.Failure
}

// OpenLive implements statedir.Disk.
func (d *Disk) OpenLive(name string) (statedir.Live, error) {
	if d.Memory == nil {
		d.Memory = map[string][]byte{}
	}
	return live{d.Memory, name}, nil
}

// ReadClaimFile implements statedir.Disk.
func (d *Disk) ReadClaimFile() ([]byte, statedir.FileID, error) {
	return nil, statedir.FileID{}, fs.ErrNotExist
}

// EtcdHolds implements statedir.Disk.
func (d *Disk) EtcdHolds(string) bool { return false }

type live struct {
	memory map[string][]byte
	name   string
}

func (l live) Read() []byte { return l.memory[l.name] }

func (l live) Write(data []byte) error {
	old := l.memory[l.name]
	l.memory[l.name] = append(old, data[copy(old, data):]...)
	return nil
}
