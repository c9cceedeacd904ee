package statedir

import "errors"

// Disk is a state directory, and the memory-backed storage beside it.
type Disk interface {
	// Path names the directory in messages.
	Path() string
	// Boot identifies the running kernel.
	Boot() string
	// HasEtcd reports whether the directory held an embedded etcd when it was opened.
	HasEtcd() bool

	// Read returns the state file. It fails with fs.ErrNotExist in a new directory.
	Read() ([]byte, FileID, error)
	// Replace makes a new file the state file, atomically and durably.
	Replace(content func(FileID) []byte) error
	// Overwrite rewrites the state file durably in place, which needs no free space.
	Overwrite(content func(FileID) []byte) error
	// OpenLive opens and locks the live record of that name, and creates it if need be.
	// It fails with ErrLocked if another daemon has it.
	OpenLive(name string) (Live, error)

	// File returns another file of the directory.
	File(name string) File

	// ReadClaimFile and EtcdHolds serve the migration from format 1.
	ReadClaimFile() ([]byte, FileID, error)
	EtcdHolds(text string) bool
}

// Live is a small file in memory-backed storage. It survives a crash, and no reboot, backup or snapshot.
type Live interface {
	Read() []byte
	// Write replaces the beginning of the file.
	Write(data []byte) error
}

// FileID tells a file from its copies. chown, a rename, a remount and a reboot change neither inode nor birth.
type FileID struct {
	Device  uint64 `json:"device"` // may change at any mount
	Inode   uint64 `json:"inode"`
	BirthNs int64  `json:"birth_ns,omitempty"` // 0 if unknown; ext4 gives a freed inode number out again at once
	// ChangedNs is for the migration from format 1 alone.
	ChangedNs int64 `json:"changed_ns,omitempty"`
}

func (f FileID) sameFile(other FileID) bool {
	return f.Inode == other.Inode && (f.BirthNs == other.BirthNs || f.BirthNs == 0 || other.BirthNs == 0)
}

var (
	// ErrLocked means that another process is using the state directory.
	ErrLocked = errors.New("in use by a running snowflaked")
	// ErrStalled means that the disk has not finished a write in time. It still may.
	ErrStalled = errors.New("the disk is not responding")
)
