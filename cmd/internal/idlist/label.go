package idlist

import (
	"bytes"
	"slices"
)

// label is what a key or a column's name says about a number.
type label uint8

const (
	labelNone  label = iota
	labelID          // id, order_id, userIds
	labelCopy        // id_str, which repeats the id before it
	labelTime        // ts, created_at, timeUnixNano
	labelOther       // phone, price, trace_id
)

// labelOf judges a name by its last word, which ends at punctuation or where the case changes.
func labelOf(name []byte) label {
	var buffer [16]byte
	rest, last := cutLastWord(name)
	if len(last) > len(buffer) {
		return labelNone
	}
	for i, c := range last {
		buffer[i] = c | 0x20
	}
	switch string(buffer[:len(last)]) {
	case "id", "ids", "snowflake", "pk":
		if _, owner := cutLastWord(rest); bytes.EqualFold(owner, []byte("trace")) || bytes.EqualFold(owner, []byte("span")) {
			return labelOther
		}
		return labelID
	case "str":
		if labelOf(rest[max(0, len(rest)-len(buffer)):]) == labelID {
			return labelCopy
		}
	case "t", "ts", "time", "times", "timestamp", "timestamps", "date", "datetime", "at", "epoch", "unix", "unixnano", "mtime", "ctime",
		"ms", "millis", "us", "usec", "micros", "ns", "nsec", "nano", "nanos", "nanoseconds",
		"created", "updated", "modified", "deleted", "expires", "deadline":
		return labelTime
	case "phone", "telephone", "tel", "mobile", "msisdn", "fax", "imei", "iccid", "price", "amount", "total", "balance",
		"bytes", "size", "duration", "hash", "checksum", "traceid", "spanid":
		return labelOther
	case "number", "no":
		if _, owner := cutLastWord(rest); bytes.EqualFold(owner, []byte("phone")) || bytes.EqualFold(owner, []byte("card")) {
			return labelOther
		}
	}
	return labelNone
}

func cutLastWord(name []byte) (rest, word []byte) {
	end := len(name)
	for end > 0 && !isLetter(name[end-1]) {
		end--
	}
	isUpper := func(c byte) bool { return c-'A' < 26 }
	start := end
	for start > 0 && isLetter(name[start-1]) {
		start--
		if before := at(name, start-1); isUpper(name[start]) && !isUpper(before) {
			break
		}
	}
	return name[:start], name[start:end]
}

// header holds the labels of a table's columns.
type header struct {
	delimiter byte
	labels    []label
	cellEnds  []int
}

func (h *header) columns() int { return len(h.labels) }

// learn takes a line without numbers as the header if it has several cells.
// A title may come before the header, and a row may lack numbers, so only a line that names an ID replaces a header that names anything.
func (h *header) learn(line []byte) {
	if bytes.ContainsAny(line, "{}=") {
		return
	}
	var best header
	for _, delimiter := range []byte("\t|;,") {
		if ends := appendCellEnds(nil, line, delimiter); len(ends) > max(1, len(best.cellEnds)) {
			best = header{delimiter: delimiter, cellEnds: ends}
		}
	}
	start := 0
	for _, end := range best.cellEnds {
		best.labels = append(best.labels, labelOf(line[start:end]))
		start = end
	}
	if best.has(labelID) || best.columns() > 0 && !h.has(labelID) && !h.has(labelTime) && !h.has(labelOther) {
		*h = best
	}
}

func (h *header) has(wanted label) bool { return slices.Contains(h.labels, wanted) }

// label gives a row's numbers the labels of their columns. A line with another number of cells is not a row.
func (h *header) label(line []byte, numbers []number) {
	if h.columns() == 0 {
		return
	}
	h.cellEnds = appendCellEnds(h.cellEnds[:0], line, h.delimiter)
	if len(h.cellEnds) != h.columns() {
		return
	}
	column := 0
	for i := range numbers {
		for h.cellEnds[column] < numbers[i].offset {
			column++
		}
		if numbers[i].label == labelNone {
			numbers[i].label = h.labels[column]
		}
	}
}

func appendCellEnds(ends []int, line []byte, delimiter byte) []int {
	quoted := false
	for i, c := range line {
		if c == '"' {
			quoted = !quoted
		} else if c == delimiter && !quoted {
			ends = append(ends, i)
		}
	}
	return append(ends, len(line))
}
