package clockguard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	stateName = "state"
	claimName = "claim"
)

// ErrLocked means that another process is using the state directory.
var ErrLocked = errors.New("in use by a running snowflaked")

// Dir is a state directory on the real file system, locked against other processes.
type Dir struct {
	dir   *os.File
	state *os.File
	boot  string
}

// OpenDir creates the directory if need be, and locks it until Close or the end of the process.
func OpenDir(path string) (*Dir, error) {
	boot, err := bootID()
	if err != nil {
		return nil, fmt.Errorf("cannot identify this boot: %w", err)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, unwritable(path, err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, unwritable(path, err)
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("state directory %s is %w; stop that one, or choose another --state-dir", path, ErrLocked)
		}
		return nil, unwritable(path, err)
	}
	return &Dir{dir: dir, boot: boot}, nil
}

func unwritable(path string, err error) error {
	return fmt.Errorf("cannot write state directory %s: %w; give this user a writable directory there, or choose another --state-dir", path, err)
}

// Close releases the lock.
func (d *Dir) Close() error {
	_ = d.state.Close()
	return d.dir.Close()
}

// Path implements Disk.
func (d *Dir) Path() string { return d.dir.Name() }

// Boot implements Disk.
func (d *Dir) Boot() string { return d.boot }

// NowNs implements Disk.
func (d *Dir) NowNs() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME, &now) // cannot fail for this clock
	return now.Nano()
}

// ReadState implements Disk.
func (d *Dir) ReadState() (data []byte, id FileID, err error) {
	_ = d.state.Close() // nil at first, which is harmless
	if d.state, err = os.OpenFile(d.file(stateName), os.O_RDWR, 0); err != nil {
		return nil, FileID{}, err
	}
	return readIdentified(d.state)
}

// CreateState implements Disk.
func (d *Dir) CreateState(data []byte) error {
	file, err := d.replace(stateName, data, (*os.File).Sync)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), d.dir.Sync())
}

// WriteState implements Disk.
func (d *Dir) WriteState(data []byte) error {
	_, err := d.state.WriteAt(data, 0)
	return err
}

// FlushState implements Disk.
func (d *Dir) FlushState() error { return d.state.Sync() }

// ReadClaims implements Disk.
func (d *Dir) ReadClaims() ([]byte, FileID, error) {
	file, err := os.Open(d.file(claimName))
	if err != nil {
		return nil, FileID{}, err
	}
	defer file.Close()
	return readIdentified(file)
}

// ReplaceClaims implements Disk. It flushes nothing, since a claim is void after a reboot.
func (d *Dir) ReplaceClaims(data []byte) (FileID, error) {
	file, err := d.replace(claimName, data, func(*os.File) error { return nil })
	if err != nil {
		return FileID{}, err
	}
	defer file.Close()
	return identify(file)
}

// RemoveClaims implements Disk.
func (d *Dir) RemoveClaims() error {
	if err := os.Remove(d.file(claimName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *Dir) file(name string) string { return filepath.Join(d.Path(), name) }

func (d *Dir) replace(name string, data []byte, settle func(*os.File) error) (*os.File, error) {
	file, err := os.OpenFile(d.file(name+".new"), os.O_RDWR|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err = file.Write(data); err == nil {
		err = errors.Join(d.giveToOwner(file), settle(file))
	}
	if err == nil {
		err = os.Rename(file.Name(), d.file(name))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// giveToOwner keeps a file that root writes, as in "sudo snowflaked recover", usable by the service.
func (d *Dir) giveToOwner(file *os.File) error {
	var owner unix.Stat_t
	if err := unix.Fstat(int(d.dir.Fd()), &owner); err != nil || os.Geteuid() != 0 || owner.Uid == 0 {
		return err
	}
	return file.Chown(int(owner.Uid), int(owner.Gid))
}

func readIdentified(file *os.File) ([]byte, FileID, error) {
	const moreThanWeWrite = 1 << 20
	data, err := io.ReadAll(io.LimitReader(file, moreThanWeWrite))
	if err != nil {
		return nil, FileID{}, err
	}
	id, err := identify(file)
	return data, id, err
}

func identify(file *os.File) (FileID, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return FileID{Device: uint64(stat.Dev), Inode: stat.Ino, ChangedNs: stat.Ctim.Nano()}, err //nolint:unconvert // Dev is narrower on macOS
}
