package member

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"snowflaked/registry/embedded/peers"
)

const (
	// fileName is the file of the state directory in which a member keeps what etcd's own files do not say.
	fileName    = "member"
	stateFormat = 1
)

// state outlasts the loss of etcd/, so that a member with no data still knows whom to ask.
type state struct {
	Format  int           `json:"format"`
	Address peers.Address `json:"address"`
	// Peers is the members when it was last healthy, and Voters how many of them voted.
	Peers      []peers.Address `json:"peers"`
	Voters     int             `json:"voters"`
	Superseded []uint64        `json:"superseded,omitempty"`
	// Replaces is the id that it has given up, until it has joined under another.
	Replaces uint64    `json:"replaces,omitempty"`
	Data     dataState `json:"data"`
	// Folder is the one that Data describes. Any other in its place is a copy.
	Folder string `json:"folder"`
}

// dataState describes etcd/cluster, and is void without it.
type dataState struct {
	EtcdID   uint64 `json:"etcd_id,omitempty"`
	MemberID uint64 `json:"member_id,omitempty"`
	// Unfinished data is from a founding or a join that was cut short. It has never voted on a write.
	Unfinished bool      `json:"unfinished,omitempty"`
	Doubted    bool      `json:"doubted,omitempty"`
	Removed    bool      `json:"removed,omitempty"`
	Reset      resetStep `json:"reset,omitempty"`
}

type resetStep string

const (
	resetAsked resetStep = "asked"
	resetBegun resetStep = "begun"
)

// Disk is a state directory; statedir.Unlocked documents it.
type Disk interface {
	Path() string
	Identify(path string) string
	Replace(name string, write func(io.Writer) error) error
}

type folders struct{ Disk }

// data is beside a standalone host's, which is imported from there.
func (f folders) data() string         { return filepath.Join(f.Path(), "etcd", "cluster") }
func (f folders) restored() string     { return f.data() + ".new" }
func (f folders) setAside() string     { return filepath.Join(f.Path(), "etcd", "set-aside") }
func (f folders) certificates() string { return filepath.Join(f.Path(), "certificates") }

func (f folders) hasLog() bool { return wal.Exist(datadir.ToWALDir(f.data())) }

var errNewerFormat = errors.New("a newer version of snowflaked wrote it; run that version again")

// read returns the state as the data bears it out. Data that it does not describe is doubted.
func (f folders) read() (s state, _ error) {
	path := filepath.Join(f.Path(), fileName)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if err = json.Unmarshal(text, &s); s.Format > stateFormat {
		return state{}, fmt.Errorf("cannot use %s: %w", path, errNewerFormat)
	} else if err != nil {
		s = state{}
	}
	switch folder := f.Identify(f.data()); {
	case s.Data.Removed && folder != "":
	case s.Data.Reset == resetBegun && wal.Exist(datadir.ToWALDir(f.restored())):
	case f.hasLog() && folder != s.Folder:
		s.Data.Doubted, s.Data.Unfinished = true, false
	case !f.hasLog() || s.Data.Unfinished:
		s.Data = dataState{Unfinished: true}
	}
	return s, nil
}

func (s state) hasData() bool { return !s.Data.Unfinished && !s.Data.Removed }

func (f folders) write(s state) error {
	s.Format, s.Folder = stateFormat, f.Identify(f.data())
	return f.Replace(fileName, func(to io.Writer) error { return json.NewEncoder(to).Encode(s) })
}

// Doubt keeps a member from voting with its data, since the whole state directory may have gone back in time.
func Doubt(disk Disk) error {
	own, err := folders{disk}.read()
	if own.Data.Doubted = true; err == nil && own.hasData() { // a member that cannot read its state does not start
		return folders{disk}.write(own)
	}
	return nil
}

// moveAside keeps the data in place of what was set aside before.
func (f folders) moveAside() error {
	if !f.hasLog() {
		return os.RemoveAll(f.data())
	}
	if err := os.RemoveAll(f.setAside()); err != nil {
		return err
	}
	return os.Rename(f.data(), f.setAside())
}
