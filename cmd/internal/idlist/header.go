package idlist

import (
	"bytes"
	"slices"
)

// header holds the labels of a table's columns.
type header struct {
	delimiter byte
	labels    []label
	cellEnds  []int
}

func (h *header) columns() int { return len(h.labels) }

// learn takes a line as the header if it is several short names.
// A title may come before the header, and a row may lack numbers, so only a line that names an ID replaces a header that names anything.
func (h *header) learn(line []byte, mustNameID bool) {
	const mostWords = 4
	if bytes.ContainsAny(line, "{}=:") {
		return
	}
	var next header
	for _, delimiter := range []byte("\t|;,") {
		if ends := appendCellEnds(nil, line, delimiter); len(ends) > len(next.cellEnds) {
			next = header{delimiter: delimiter, cellEnds: ends}
		}
	}
	start, names := 0, 0
	for _, end := range next.cellEnds {
		cell, meaning := line[start:end], labelNone
		if words := len(bytes.Fields(cell)); words > 0 && words <= mostWords {
			meaning = labelOf(cell)
			names++
		}
		next.labels, start = append(next.labels, meaning), end+1
	}
	namesAnything := h.has(labelID) || h.has(labelTime) || h.has(labelOther)
	if names > 1 && (next.has(labelID) || !mustNameID && !namesAnything) {
		*h = next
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
