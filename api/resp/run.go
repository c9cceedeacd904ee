package resp

import (
	"io"
	"slices"
	"strconv"

	"snowflaked/api"
)

// Framing is how each number of a run is written.
type Framing int

// The framings.
const (
	AsBulk     Framing = iota // a bulk string
	AsInteger                 // an integer reply
	AsLine                    // a line of plain text
	AsJSON                    // a JSON string after a comma
	AsJSONLine                // a line that holds a JSON object
)

// MaxFramedBytes is the most that one number takes in a reply.
const MaxFramedBytes = len("$19\r\n9223372036854775807\r\n")

// frame appends n and reports how many bytes follow its last digit.
func (f Framing) frame(out []byte, n int64) (framed []byte, trailer int) {
	switch f {
	case AsBulk:
		return AppendBulkInt(out, n), 2
	case AsInteger:
		return AppendInt(out, n), 2
	case AsLine:
		return append(strconv.AppendInt(out, n, 10), '\n'), 1
	case AsJSONLine:
		return append(strconv.AppendInt(append(out, `{"id":"`...), n, 10), "\"}\n"...), 3
	default:
		return append(strconv.AppendInt(append(out, ',', '"'), n, 10), '"'), 1
	}
}

// AppendRun appends every number of a run, which must not be negative.
//
// Consecutive numbers differ only in their last two digits until a multiple of 100,
// so it converts one number in a hundred, copies that, and patches the copies.
func AppendRun(out []byte, run api.Run, framing Framing) []byte {
	for run.Count > 0 {
		start, alike := len(out), 1
		if run.Step == 1 && run.First >= 10 {
			alike = min(run.Count, 100-int(run.First%100))
		}
		first := int64(run.Take(alike).First)
		var trailer int
		out, trailer = framing.frame(out, first)
		width := len(out) - start
		out = slices.Grow(out, (alike-1)*width)[:start+alike*width]
		block := out[start:]
		for filled := width; filled < len(block); filled *= 2 {
			copy(block[filled:], block[:filled])
		}
		for n := 1; n < alike; n++ {
			at, ending := (n+1)*width-trailer-2, int(first%100)+n
			block[at], block[at+1] = byte('0'+ending/10), byte('0'+ending%10)
		}
	}
	return out
}

// WriteRuns writes every number of the runs, a small piece at a time.
func WriteRuns(w io.Writer, runs []api.Run, framing Framing) error {
	const piece = 1000
	var text []byte
	for _, run := range runs {
		for run.Count > 0 {
			text = AppendRun(text[:0], run.Take(min(run.Count, piece)), framing)
			if _, err := w.Write(text); err != nil {
				return err
			}
		}
	}
	return nil
}
