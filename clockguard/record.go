package clockguard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"snowflaked/api"
)

// The state file is the same record twice, a page each, so that a write torn at any byte
// leaves one whole copy. A record is a line of JSON, a space and the JSON's CRC-32C in decimal.
const (
	stateFormat = 1
	pageSize    = 4096
)

var (
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
	blankPage      = append(bytes.Repeat([]byte{' '}, pageSize-1), '\n')
	errDamaged     = errors.New("it is damaged")
	errNewerFormat = errors.New("it was written by a newer snowflaked")
)

// Memo is what a daemon remembers of its cluster from one start to the next.
type Memo struct {
	Layout    api.Layout `json:"layout"`
	ClusterID string     `json:"cluster_id"`
	Slots     []api.Slot `json:"slots"` // held last, and so preferred
}

// details is the part of a record that seldom changes, and is encoded only then.
type details struct {
	Memo
	Boot   string `json:"boot"`
	Self   FileID `json:"state_file"`
	Claims FileID `json:"claim_file"`
}

type record struct {
	Format       int     `json:"format"`
	LastIssuedMs int64   `json:"last_issued_ms"`
	WrittenNs    int64   `json:"written_ns"`
	Details      details `json:"details"`
}

// encodeState runs once a tick, so it reuses out and takes the details ready-made.
func encodeState(out []byte, lastIssuedMs, writtenNs int64, detailsJSON []byte) ([]byte, error) {
	out = strconv.AppendInt(append(out[:0], `{"format":`...), stateFormat, 10)
	out = strconv.AppendInt(append(out, `,"last_issued_ms":`...), lastIssuedMs, 10)
	out = strconv.AppendInt(append(out, `,"written_ns":`...), writtenNs, 10)
	out = append(append(append(out, `,"details":`...), detailsJSON...), '}')
	sum := crc32.Checksum(out, castagnoli)
	out = strconv.AppendUint(append(out, ' '), uint64(sum), 10)
	if len(out) >= pageSize {
		return out, fmt.Errorf("a state record of %d bytes does not fit its page", len(out))
	}
	out = append(out, blankPage[len(out):]...)
	return append(out, out...), nil
}

// decodeState returns the later of the readable copies, and whether both were whole and equal.
func decodeState(data []byte) (latest record, intact bool, err error) {
	first, second := data[:min(len(data), pageSize)], data[min(len(data), pageSize):]
	err = errDamaged
	for _, page := range [][]byte{first, second} {
		switch copied, problem := decodeRecord(page); {
		case errors.Is(problem, errNewerFormat):
			return record{}, false, problem
		case problem == nil && (err != nil || copied.LastIssuedMs > latest.LastIssuedMs):
			latest, err = copied, nil
		}
	}
	return latest, err == nil && bytes.Equal(first, second), err
}

func decodeRecord(page []byte) (record, error) {
	line := bytes.TrimSpace(page)
	cut := max(bytes.LastIndexByte(line, ' '), 0)
	text := line[:cut]
	if sum, err := strconv.ParseUint(string(bytes.TrimSpace(line[cut:])), 10, 32); err != nil || uint32(sum) != crc32.Checksum(text, castagnoli) {
		return record{}, errDamaged
	}
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(text, &version) == nil && version.Format > stateFormat {
		return record{}, fmt.Errorf("%w (format %d; this one reads format %d)", errNewerFormat, version.Format, stateFormat)
	}
	var decoded record
	if json.Unmarshal(text, &decoded) != nil || decoded.Format != stateFormat || decoded.LastIssuedMs < 0 {
		return record{}, errDamaged
	}
	return decoded, nil
}
