package clockguard

import "errors"

// Disk is the state directory: a state file that is overwritten in place,
// and a claim file that is only ever replaced whole.
type Disk interface {
	// Path names the directory in messages.
	Path() string
	// Boot identifies the running kernel. What was written but not flushed lasts only that long.
	Boot() string
	// NowNs reads the clock that stamps the files.
	NowNs() int64

	// ReadState fails with fs.ErrNotExist in a new directory. Later writes go to the file that it read.
	ReadState() ([]byte, FileID, error)
	// CreateState replaces the state file, atomically and durably.
	CreateState(data []byte) error
	WriteState(data []byte) error
	FlushState() error

	ReadClaims() ([]byte, FileID, error)
	ReplaceClaims(data []byte) (FileID, error)
	RemoveClaims() error
}

// FileID tells a file from every copy of it: no tool can set a change time.
type FileID struct {
	Device    uint64 `json:"device"`
	Inode     uint64 `json:"inode"`
	ChangedNs int64  `json:"changed_ns,omitempty"`
}

// place is the part of the identity that survives writes to the file.
func (f FileID) place() FileID { return FileID{Device: f.Device, Inode: f.Inode} }

// ErrStalled means that the disk has not finished an operation in time. It still may.
var ErrStalled = errors.New("the disk is not responding")
