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
	// FileName is the file of the state directory in which a member keeps what etcd's own files do not say.
	FileName    = "member"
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
	// After resetDone the new ids are not known until etcd has started.
	resetDone resetStep = "done"
)

// folders is a state directory.
type folders string

// data is beside a standalone host's, which is imported from there.
func (f folders) data() string         { return filepath.Join(string(f), "etcd", "cluster") }
func (f folders) restored() string     { return f.data() + ".new" }
func (f folders) setAside() string     { return filepath.Join(string(f), "etcd", "set-aside") }
func (f folders) certificates() string { return filepath.Join(string(f), "certificates") }

func (f folders) hasLog() bool { return wal.Exist(datadir.ToWALDir(f.data())) }

var errNewerFormat = errors.New("a newer version of snowflaked wrote it; run that version again")

// read returns the state as the data bears it out. Data that no readable state describes is doubted.
func (f folders) read() (s state, _ error) {
	path := filepath.Join(string(f), FileName)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if err = json.Unmarshal(text, &s); s.Format > stateFormat {
		return state{}, fmt.Errorf("cannot use %s: %w", path, errNewerFormat)
	} else if err != nil {
		s = state{}
	}
	_, err = os.Stat(f.data())
	switch hasLog := f.hasLog(); {
	case s.Data.Removed && err == nil:
	case s.Data.Reset == resetBegun && wal.Exist(datadir.ToWALDir(f.restored())):
	case !hasLog || s.Data.Unfinished:
		s.Data = dataState{Unfinished: true}
	case s.Data == dataState{}:
		s.Data.Doubted = true
	}
	return s, nil
}

func (s state) hasData() bool { return !s.Data.Unfinished && !s.Data.Removed }

func (s state) write(file peers.File) error {
	s.Format = stateFormat
	return file.Replace(true, func(to io.Writer) error { return json.NewEncoder(to).Encode(s) })
}

// Doubt keeps a member from voting with its data, since the state directory may be a copy.
func Doubt(stateDir string, file peers.File) error {
	state, err := folders(stateDir).read()
	if err != nil || !state.hasData() {
		return err
	}
	state.Data.Doubted = true
	return state.write(file)
}

// moveAside keeps the data in place of what was set aside before.
func (f folders) moveAside() error {
	if err := os.RemoveAll(f.setAside()); err != nil {
		return err
	}
	return os.Rename(f.data(), f.setAside())
}
