package statedir

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
)

const (
	// A run or an era is 26 characters, and is padded to this with zero bytes.
	liveTextSize = 64
	// The head is all that a tick rewrites, and all that format 2 had.
	liveHeadSize = 2*liveTextSize + 5*8 + 4
	maxLiveSize  = 8 << 10
)

// liveRecord is what changes too often for the disk. It is binary, as it is written for every tick.
type liveRecord struct {
	Run          string // the process that wrote it; see record.Run
	Flushed      uint64 // the state file has reached this generation
	LastIssuedMs int64
	Seen         Seen
	Journal      int64
	// whole is false if only the head could be read.
	whole bool
}

func appendChecksum(data []byte, from int) []byte {
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data[from:], castagnoli))
}

func hasChecksum(data []byte) bool {
	end := len(data) - 4
	return binary.LittleEndian.Uint32(data[end:]) == crc32.Checksum(data[:end], castagnoli)
}

func (r *liveRecord) appendHead(data []byte) []byte {
	data = append(data[:0], make([]byte, 2*liveTextSize)...)
	copy(data[:liveTextSize], r.Run)
	copy(data[liveTextSize:], r.Seen.Era)
	for _, number := range [...]uint64{r.Flushed, uint64(r.LastIssuedMs), uint64(r.Seen.Revision), r.Seen.LogIndex, uint64(r.Seen.ReserveMs)} {
		data = binary.LittleEndian.AppendUint64(data, number)
	}
	return appendChecksum(data, 0)
}

// appendTail appends the run again, since a daemon of format 2 leaves an earlier one's tail in place.
func (r *liveRecord) appendTail(data []byte) []byte {
	data = append(data, data[:liveTextSize]...)
	data = binary.LittleEndian.AppendUint64(data, uint64(r.Journal))
	data = binary.LittleEndian.AppendUint16(data, uint16(len(r.Seen.Writes)))
	return appendChecksum(append(data, r.Seen.Writes...), liveHeadSize)
}

// decodeLive returns the zero record unless data has a whole head.
func decodeLive(data []byte) liveRecord {
	if len(data) < liveHeadSize || !hasChecksum(data[:liveHeadSize]) {
		return liveRecord{}
	}
	text := func(at int) string { return strings.TrimRight(string(data[at:][:liveTextSize]), "\x00") }
	number := func(n int) uint64 { return binary.LittleEndian.Uint64(data[2*liveTextSize+8*n:]) }
	live := liveRecord{
		Run: text(0), Flushed: number(0), LastIssuedMs: int64(number(1)),
		Seen: Seen{Era: text(liveTextSize), Revision: int64(number(2)), LogIndex: number(3), ReserveMs: int64(number(4))},
	}
	const writesAt = liveHeadSize + liveTextSize + 8 + 2
	if len(data) < writesAt {
		return live
	}
	end := writesAt + int(binary.LittleEndian.Uint16(data[writesAt-2:]))
	if live.whole = end+4 <= len(data) && hasChecksum(data[liveHeadSize:end+4]) && text(liveHeadSize) == live.Run; live.whole {
		live.Journal = int64(binary.LittleEndian.Uint64(data[writesAt-10:]))
		live.Seen.Writes = append(live.Seen.Writes, data[writesAt:end]...)
	}
	return live
}
