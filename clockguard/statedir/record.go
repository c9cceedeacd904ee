package statedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"snowflaked/api"
)

// The state file is the same record twice, each padded to whole pages, so that a write torn at any
// byte leaves one whole copy. A record is a line of JSON, a space and the JSON's CRC-32C in decimal.
const (
	stateFormat = 3
	pageSize    = 4096
)

var (
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
	errDamaged     = errors.New("it is damaged")
	errNewerFormat = errors.New("it was written by a newer snowflaked")
)

// Home is the cluster that a state directory belongs to.
type Home struct {
	ClusterID  string `json:"cluster_id"`
	Where      string `json:"where"` // the endpoints and the prefix; format 1 did not always keep them
	Standalone bool   `json:"standalone"`
}

// Memo is what a daemon remembers from one start to the next.
type Memo struct {
	Layout api.Layout      `json:"layout"`
	Home   Home            `json:"home"`
	Claims json.RawMessage `json:"claims,omitempty"`
	Slots  []api.Slot      `json:"slots,omitempty"` // held last, and so preferred
	Avoid  []api.Slot      `json:"avoid,omitempty"` // held by the original of this copy
	Loss   string          `json:"loss,omitempty"`  // evidence of lost history that etcd has no record of yet
	// MayMove is the consent that "recover" gives to joining another cluster.
	MayMove bool `json:"may_move,omitempty"`
	// ImportPending is set while the counters in etcd/ have yet to be brought into the cluster.
	ImportPending bool `json:"import_pending,omitempty"`
	// ImportFrom is what that etcd had acknowledged, which shows if it was replaced by an older copy.
	ImportFrom Seen `json:"import_from,omitzero"`
	// Identities lists those of the directory's processes that may still have keys in etcd.
	Identities []string `json:"identities,omitempty"`
	// Counting is set once a process has served a counter or a sequence in this cluster.
	Counting bool `json:"counting,omitempty"`
	// Era is the record of the cluster's era as it was last seen, and EtcdID the id of the etcd that had it.
	Era    json.RawMessage `json:"era,omitempty"`
	EtcdID uint64          `json:"etcd_id,omitempty"`
}

// Seen is the most that etcd has acknowledged to this host.
type Seen struct {
	Era       string `json:"era"`
	Revision  int64  `json:"revision"`
	LogIndex  uint64 `json:"log_index"`
	ReserveMs int64  `json:"reserve_ms"`
	// Writes is the latest ones, which stand for all before them.
	Writes json.RawMessage `json:"writes,omitempty"`
}

type record struct {
	Format int `json:"format"`
	// Directory is random, and names the live record. A copy takes a new one.
	Directory string `json:"directory"`
	// Run is random, and new for each process.
	Run string `json:"run"`
	// Generation rises with every write.
	Generation uint64 `json:"generation"`
	// File is the file that the record was written into.
	File FileID `json:"file"`
	Boot string `json:"boot"`

	LastIssuedMs int64 `json:"last_issued_ms"`
	// MaxOffset bounds the IDs issued since this write: none is later than the monotonic clock plus this.
	// If it is 0, none has been issued.
	MaxOffset time.Duration `json:"max_offset_ns,omitempty"`
	Stopped   bool          `json:"stopped,omitempty"`
	// Recover passes these on to the next start.
	Recovered bool `json:"recovered,omitempty"`
	Copied    bool `json:"copied,omitempty"`
	Missing   bool `json:"missing,omitempty"`

	Seen Seen `json:"seen"`
	// Journal is a serial number that the journal of unconfirmed writes has reached, or should have.
	Journal int64 `json:"journal,omitempty"`
	Memo    Memo  `json:"memo"`

	old *format1 // set if the record was read in format 1
}

// encodeInto returns the content of a state file.
func (r record) encodeInto(file FileID) []byte {
	r.Format, r.File = stateFormat, FileID{Device: file.Device, Inode: file.Inode, BirthNs: file.BirthNs}
	text, _ := json.Marshal(r) // nothing in it can fail
	line := fmt.Appendf(text, " %d\n", crc32.Checksum(text, castagnoli))
	line = append(line, bytes.Repeat([]byte{'\n'}, -len(line)&(pageSize-1))...)
	return slices.Concat(line, line)
}

// decodeState returns the latest of the readable copies, and how many there are.
func decodeState(data []byte) (latest record, copies int, err error) {
	for start := 0; start < len(data); start += pageSize {
		line, _, _ := bytes.Cut(data[start:], []byte{'\n'})
		copied, err := decodeRecord(line)
		if errors.Is(err, errNewerFormat) {
			return record{}, 0, err
		} else if err != nil {
			continue
		}
		if copies++; copies == 1 || copied.laterThan(latest) {
			latest = copied
		}
	}
	if copies == 0 {
		return record{}, 0, errDamaged
	}
	return latest, copies, nil
}

func (r record) laterThan(other record) bool {
	if r.Generation != other.Generation {
		return r.Generation > other.Generation
	}
	return r.LastIssuedMs > other.LastIssuedMs // format 1 has no generations
}

func decodeRecord(line []byte) (decoded record, err error) {
	line = bytes.TrimSpace(line)
	cut := max(bytes.LastIndexByte(line, ' '), 0)
	text := line[:cut]
	if sum, err := strconv.ParseUint(string(bytes.TrimSpace(line[cut:])), 10, 32); err != nil || uint32(sum) != crc32.Checksum(text, castagnoli) {
		return record{}, errDamaged
	}
	var version struct {
		Format int `json:"format"`
		Memo   struct {
			Process string `json:"process"` // the one identity that format 2 kept
		} `json:"memo"`
	}
	switch err = json.Unmarshal(text, &version); {
	case err != nil || version.Format < 1:
		return record{}, errDamaged
	case version.Format > stateFormat:
		return record{}, fmt.Errorf("%w (format %d; this one reads format %d)", errNewerFormat, version.Format, stateFormat)
	case version.Format == 1:
		decoded, err = decodeFormat1(text)
	default:
		err = json.Unmarshal(text, &decoded)
		if process := version.Memo.Process; process != "" {
			decoded.Memo.Identities = []string{process}
		}
	}
	if err != nil || decoded.LastIssuedMs < 0 {
		return record{}, errDamaged
	}
	return decoded, nil
}
