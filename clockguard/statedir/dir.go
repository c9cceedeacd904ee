package statedir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	stateName = "state"
	newName   = "state.new"
	claimName = "claim" // of format 1
	etcdData  = "etcd/member/snap/db"
)

// Dir is the Disk of the real file system, locked against other processes.
type Dir struct {
	root      *os.Root
	dir       *os.File
	boot      string
	hasEtcd   bool
	memoryDir string
	live      *os.File
}

// OpenDir creates the directory if need be, and locks it until Close or the end of the process.
// The live record goes under memoryDir, unless that is empty.
func OpenDir(path, memoryDir string) (*Dir, error) {
	boot, err := bootID()
	if err != nil {
		return nil, fmt.Errorf("cannot identify this boot: %w", err)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, unwritable(path, err)
	}
	d := &Dir{boot: boot, memoryDir: memoryDir}
	if d.root, err = os.OpenRoot(path); err != nil {
		return nil, unwritable(path, err)
	}
	if d.dir, err = d.root.Open("."); err == nil {
		err = lock(d.dir)
	}
	if err != nil {
		_ = d.Close()
		if errors.Is(err, ErrLocked) {
			return nil, fmt.Errorf("state directory %s is %w; stop that one, or choose another --state-dir", path, err)
		}
		return nil, unwritable(path, err)
	}
	_, err = os.Stat(d.etcdDataPath())
	d.hasEtcd = !errors.Is(err, os.ErrNotExist)
	return d, nil
}

func lock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

func unwritable(path string, err error) error {
	return fmt.Errorf("cannot write state directory %s: %w; give this user a writable directory there, or choose another --state-dir", path, err)
}

// Close releases the locks. A write that was stalled can no longer replace the state file.
func (d *Dir) Close() error {
	_ = d.live.Close() // nil if there is none, which is harmless
	// Closing alone would leave the lock with any child process that is just being started.
	_ = unix.Flock(int(d.dir.Fd()), unix.LOCK_UN)
	return errors.Join(d.root.Close(), d.dir.Close())
}

// Path implements Disk.
func (d *Dir) Path() string { return d.root.Name() }

// Boot implements Disk.
func (d *Dir) Boot() string { return d.boot }

// HasEtcd implements Disk.
func (d *Dir) HasEtcd() bool { return d.hasEtcd }

// etcdDataPath goes around root, as etcd/ may be a link to another disk.
func (d *Dir) etcdDataPath() string { return d.Path() + "/" + etcdData }

// Read implements Disk.
func (d *Dir) Read() ([]byte, FileID, error) { return d.read(stateName) }

// ReadClaimFile implements Disk.
func (d *Dir) ReadClaimFile() ([]byte, FileID, error) { return d.read(claimName) }

func (d *Dir) read(name string) ([]byte, FileID, error) {
	const moreThanWeWrite = 1 << 20
	file, err := d.root.Open(name)
	if err != nil {
		return nil, FileID{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, moreThanWeWrite))
	if err != nil {
		return nil, FileID{}, err
	}
	id, err := identify(file)
	return data, id, err
}

// Replace implements Disk.
func (d *Dir) Replace(content func(FileID) []byte) error {
	_ = d.root.Remove(newName) // a crash may have left one
	file, err := d.root.OpenFile(newName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(d.giveToOwner(file), fill(file, content)); err == nil {
		err = d.root.Rename(newName, stateName)
	}
	if err != nil {
		_ = d.root.Remove(newName)
		return err
	}
	_ = d.root.Remove(claimName) // its claims are in the state file now
	return d.dir.Sync()
}

// Overwrite implements Disk.
func (d *Dir) Overwrite(content func(FileID) []byte) error {
	file, err := d.root.OpenFile(stateName, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := fill(file, content); err != nil {
		return err
	}
	return d.dir.Sync() // a Replace may have failed just before this step
}

// fill writes, flushes and closes a file.
func fill(file *os.File, content func(FileID) []byte) error {
	id, err := identify(file)
	if err == nil {
		_, err = file.Write(content(id))
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// giveToOwner keeps a file that root writes, as in "sudo snowflaked recover", usable by the service.
func (d *Dir) giveToOwner(file *os.File) error {
	var owner unix.Stat_t
	if err := unix.Fstat(int(d.dir.Fd()), &owner); err != nil || os.Geteuid() != 0 || owner.Uid == 0 {
		return err
	}
	return file.Chown(int(owner.Uid), int(owner.Gid))
}

func identify(file *os.File) (FileID, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	device := uint64(stat.Dev) //nolint:unconvert // Dev is narrower on macOS
	return FileID{Device: device, Inode: stat.Ino, BirthNs: birthNs(file, &stat), ChangedNs: stat.Ctim.Nano()}, err
}

// EtcdHolds implements Disk. etcd's database keeps values as they are, so it need not be started.
func (d *Dir) EtcdHolds(text string) bool {
	file, err := os.Open(d.etcdDataPath())
	if err != nil {
		return false
	}
	defer file.Close()
	const step = 1 << 20
	window := make([]byte, step+len(text))
	for offset := int64(0); err == nil; offset += step {
		var length int
		if length, err = file.ReadAt(window, offset); bytes.Contains(window[:length], []byte(text)) {
			return true
		}
	}
	return false
}
