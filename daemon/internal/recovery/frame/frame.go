// Package frame reads and writes files that are a series of checked pieces, so that a torn end shows.
package frame

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"slices"
)

const (
	headerSize = 8
	// maxSize is far above any real frame. It keeps a damaged length from taking all memory.
	maxSize = 256 << 20
)

// ErrDamaged means that a frame is cut short or fails its checksum.
var ErrDamaged = errors.New("the file is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Append appends the payload's length, its CRC-32C and the payload.
func Append(out, payload []byte) []byte {
	out = binary.LittleEndian.AppendUint32(slices.Grow(out, headerSize+len(payload)), uint32(len(payload)))
	out = binary.LittleEndian.AppendUint32(out, crc32.Checksum(payload, castagnoli))
	return append(out, payload...)
}

// Read yields the payloads in order. An error is the last thing that it yields.
func Read(from io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for reader := bufio.NewReader(from); ; {
			payload, err := next(reader)
			if errors.Is(err, io.EOF) || !yield(payload, err) || err != nil {
				return
			}
		}
	}
}

func next(from io.Reader) ([]byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(from, header[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, ErrDamaged
	} else if err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size == 0 || size > maxSize {
		return nil, ErrDamaged
	}
	payload := make([]byte, size)
	if _, err := io.ReadFull(from, payload); err != nil || crc32.Checksum(payload, castagnoli) != binary.LittleEndian.Uint32(header[4:]) {
		return nil, ErrDamaged
	}
	return payload, nil
}
