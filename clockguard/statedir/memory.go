package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// maxUnusedLive bounds what stopped daemons and deleted state directories leave in memory: a page each.
const maxUnusedLive = 64

// ErrNoMemoryDir means that no place was named for the live record.
var ErrNoMemoryDir = errors.New("there is no memory directory")

// OpenLive implements Disk.
func (d *Dir) OpenLive(name string) (Live, error) {
	if d.memoryDir == "" {
		return nil, ErrNoMemoryDir
	}
	folder, err := openPrivate(filepath.Join(d.memoryDir, fmt.Sprint("snowflaked-", os.Geteuid())))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	file, err := folder.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A dying process may drop this lock a moment after the directory's, and removeUnused takes it briefly.
	err = lock(file)
	for tries := 0; errors.Is(err, ErrLocked) && tries < 100; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = lock(file)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	d.live = file
	removeUnused(folder)
	return liveFile{file}, nil
}

// openPrivate opens a folder that no other user can have written. Its parent may be open to all.
func openPrivate(path string) (*os.Root, error) {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	named, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if owner, ok := named.Sys().(*syscall.Stat_t); !ok || !named.IsDir() || int(owner.Uid) != os.Geteuid() || named.Mode().Perm()&0o002 != 0 {
		return nil, fmt.Errorf("%s is not this user's own folder", path)
	}
	folder, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	if opened, err := folder.Stat("."); err != nil || !os.SameFile(named, opened) {
		_ = folder.Close()
		return nil, fmt.Errorf("%s was replaced as it was opened", path)
	}
	return folder, nil
}

// removeUnused removes the oldest records that no daemon has open, beyond maxUnusedLive.
func removeUnused(folder *os.Root) {
	entries, _ := fs.ReadDir(folder.FS(), ".") // the next start tries again
	if len(entries) <= maxUnusedLive {
		return
	}
	var newestFirst []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			newestFirst = append(newestFirst, info)
		}
	}
	slices.SortFunc(newestFirst, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	unused := 0
	for _, info := range newestFirst {
		file, err := folder.Open(info.Name())
		if err != nil {
			continue
		}
		if lock(file) == nil {
			if unused++; unused > maxUnusedLive {
				_ = folder.Remove(info.Name())
			}
		}
		_ = file.Close()
	}
}

type liveFile struct{ file *os.File }

func (f liveFile) Read() []byte {
	data := make([]byte, maxLiveSize)
	length, _ := f.file.ReadAt(data, 0) // what is missing fails the checksum
	return data[:length]
}

func (f liveFile) Write(data []byte) error {
	_, err := f.file.WriteAt(data, 0)
	return err
}
