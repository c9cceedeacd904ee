package idlist

import (
	"bytes"
	"strings"
)

// pieceBytes is the most of a line that is scanned at once.
const pieceBytes = 64 << 10

// splitter cuts input into lines that end in LF, CRLF or CR, and a long line into pieces.
type splitter struct {
	lineGoesOn bool // the last token was not the end of its line
	afterCR    bool
	searched   int // how much of the data is known to hold no line end
}

func (s *splitter) next(data []byte, atEOF bool) (advance int, token []byte, err error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	limit := min(len(data), pieceBytes)
	for i := max(start, s.searched); i < limit; i++ {
		if c := data[i]; c == '\n' || c == '\r' {
			*s = splitter{afterCR: c == '\r'}
			return i + 1, data[start:i], nil
		}
	}
	switch {
	case limit == pieceBytes:
		*s = splitter{lineGoesOn: true}
		end := start + safeCut(data[start:limit])
		return end, data[start:end], nil
	case atEOF && len(data) > start:
		*s = splitter{}
		return len(data), data[start:], nil
	}
	s.searched = limit
	return 0, nil, nil
}

// safeCut returns where to end a piece: after a separator, and if possible not one that may be inside a number, as in 1,05E+18.
func safeCut(piece []byte) int {
	const longestGroup = 3
	fallback := 0
	for i := len(piece) - 1; i > len(piece)/2; i-- {
		if strings.IndexByte(",; \t|&/", piece[i]) < 0 {
			continue
		}
		before := piece[i-longestGroup-1 : i]
		digits := len(before) - len(bytes.TrimRight(before, "0123456789"))
		if digits == 0 || digits > longestGroup {
			return i + 1
		}
		fallback = max(fallback, i+1)
	}
	for i := len(piece) - 1; fallback == 0 && i > len(piece)/2; i-- {
		if !isAlphanumeric(piece[i]) {
			fallback = i + 1
		}
	}
	if fallback == 0 {
		return len(piece)
	}
	return fallback
}
