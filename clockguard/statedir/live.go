package statedir

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
)

const (
	// A run or an era is 26 characters, and is padded to this with zero bytes.
	liveTextSize = 64
	liveSize     = 2*liveTextSize + 5*8 + 4
)

// liveRecord is what changes too often for the disk. It is binary, as it is written for every tick.
type liveRecord struct {
	Run          string // the process that wrote it; see record.Run
	Flushed      uint64 // the state file has reached this generation
	LastIssuedMs int64
	Seen         Seen
}

func (r *liveRecord) encode(out *[liveSize]byte) []byte {
	clear(out[:])
	copy(out[:liveTextSize], r.Run)
	copy(out[liveTextSize:2*liveTextSize], r.Seen.Era)
	data := out[:2*liveTextSize]
	for _, number := range [...]uint64{r.Flushed, uint64(r.LastIssuedMs), uint64(r.Seen.Revision), r.Seen.LogIndex, uint64(r.Seen.ReserveMs)} {
		data = binary.LittleEndian.AppendUint64(data, number)
	}
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// decodeLive returns the zero record unless data is a whole one.
func decodeLive(data []byte) liveRecord {
	if len(data) != liveSize || binary.LittleEndian.Uint32(data[liveSize-4:]) != crc32.Checksum(data[:liveSize-4], castagnoli) {
		return liveRecord{}
	}
	text := func(n int) string { return strings.TrimRight(string(data[n*liveTextSize:][:liveTextSize]), "\x00") }
	number := func(n int) uint64 { return binary.LittleEndian.Uint64(data[2*liveTextSize+8*n:]) }
	return liveRecord{
		Run: text(0), Flushed: number(0), LastIssuedMs: int64(number(1)),
		Seen: Seen{Era: text(1), Revision: int64(number(2)), LogIndex: number(3), ReserveMs: int64(number(4))},
	}
}
