package idlist

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// form is how a number is written.
type form uint8

const (
	integer      form = iota
	negative          // -5
	zeroFraction      // 5.0, 5,00
	float             // 3.50, 1.05E+18, 1,05E+18
	grouped           // 1,050,118 or 1 050 118
)

type number struct {
	text  []byte
	after []byte // the rest of the piece
	// value is the magnitude without any fraction. If it needs more than 64 bits, fits is false and value is the largest there is.
	value    uint64
	fits     bool
	form     form
	fraction bool // a float that is not a whole number
	label    label
	offset   int
}

func (n number) isLong() bool { return n.value >= smallestID }

// isExact reports whether every digit of a whole, positive number is written out.
func (n number) isExact() bool { return n.form == integer || n.form == zeroFraction }

func (n number) isFormatted() bool { return n.form != integer && n.form != negative }

// longestPhone is the most digits that an international phone number has.
const longestPhone = 15

func (n number) isPhone() bool {
	const shortestPhone = 8
	digits := len(n.text) - 1
	return n.text[0] == '+' && digits >= shortestPhone && digits <= longestPhone
}

// parseDigits is strconv.ParseUint without the cost of its error, since most text is not a number.
func parseDigits(text []byte) (value uint64, ok bool) {
	for _, c := range text {
		digit := uint64(c - '0')
		if digit > 9 || value >= math.MaxUint64/10 && value > (math.MaxUint64-digit)/10 {
			return math.MaxUint64, false
		}
		value = value*10 + digit
	}
	return value, len(text) > 0
}

// readNumber reads the word at start, and returns its end whether or not it is a number.
// The delimiter is that of the table that the line belongs to, or 0.
func readNumber(text []byte, start int, delimiter byte) (n number, end int, isNumber bool) {
	wordEnd := skip(text, start, isAlphanumeric)
	if isUUID(text[start:]) {
		return n, start + len(uuidShape), false
	}
	digitsEnd := skip(text, start, isDigit)
	if digitsEnd == start || at(text, start-1) == '.' && isFraction(text, start) {
		return n, wordEnd, false
	}
	n.value, n.fits = parseDigits(text[start:digitsEnd])
	end = digitsEnd
	if groupsEnd := skipGroups(text, start, digitsEnd, delimiter); groupsEnd > end {
		end, n.form = groupsEnd, grouped
		n.value, n.fits = parseDigits(bytes.Map(keepDigit, text[start:end]))
	} else if floatEnd := skipFloat(text, start, digitsEnd); floatEnd > end {
		end = floatEnd
		n.setFloat(text[start:end])
	}
	if sign := at(text, start-1); (sign == '-' || sign == '+') && !isAlphanumeric(at(text, start-2)) && at(text, start-2) != sign {
		start--
		if sign == '-' {
			n.form = negative
		}
	}
	n.text = text[start:end]
	// Java, JavaScript and InfluxDB mark a 64-bit integer with a letter.
	if wordEnd == end+1 && strings.IndexByte("Lni", text[end]) >= 0 {
		end++
	}
	if isAlphanumeric(at(text, end)) {
		return n, skip(text, end, isAlphanumeric), false
	}
	return n, end, true
}

func keepDigit(r rune) rune {
	if r < '0' || r > '9' {
		return -1
	}
	return r
}

func (n *number) setFloat(text []byte) {
	n.form = float
	if bytes.ContainsAny(text, "eE") {
		magnitude, _ := strconv.ParseFloat(strings.Replace(string(text), ",", ".", 1), 64) // too large a number gives infinity
		n.value, n.fits = math.MaxUint64, magnitude < 1<<64
		if n.fits {
			n.value = uint64(magnitude)
		}
		return
	}
	if n.fraction = isDigit(at(text, len(bytes.TrimRight(text, "0"))-1)); !n.fraction {
		n.form = zeroFraction
	}
}

// isFraction reports whether the digits after a full stop are the end of a number, as in .25 or 1.2.3, and not of a name or an ellipsis.
func isFraction(text []byte, start int) bool {
	before := at(text, start-2)
	return before != '.' && !isLetter(before)
}

// skipFloat returns the end of the fraction and exponent that follow some digits, if any do.
func skipFloat(text []byte, start, end int) int {
	mark, fractionEnd := at(text, end), end
	if (mark == '.' || mark == ',') && isDigit(at(text, end+1)) {
		fractionEnd = skip(text, end+1, isDigit)
	}
	// With more digits before the point, 12e16 is likelier to be a short hash.
	if at(text, fractionEnd)|0x20 == 'e' {
		exponent := fractionEnd + 1
		signed := at(text, exponent) == '+' || at(text, exponent) == '-'
		if signed {
			exponent++
		}
		if isDigit(at(text, exponent)) && (end-start == 1 || signed && mark != ',') {
			return skip(text, exponent, isDigit)
		}
	}
	if mark == ',' && fractionEnd > end && !hasDecimalComma(text, start, end, fractionEnd) {
		return end
	}
	return fractionEnd
}

// cellBorders set a cell off even where a comma may be part of a number. The 0 stands for an end of the line.
const cellBorders = ";\t|\"\x00"

func isBorder(c byte) bool { return strings.IndexByte(cellBorders, c) >= 0 }

// hasDecimalComma tells 0,25 from two cells: it fills a cell, or it is a whole line that ends in ,00.
func hasDecimalComma(text []byte, start, comma, end int) bool {
	if start == 0 && end == len(text) {
		return string(text[comma:end]) == ",00"
	}
	isShort := min(comma-start, end-comma-1) < 8 // two long numbers are a list
	return isShort && isBorder(at(text, start-1)) && isBorder(at(text, end))
}

var groupSeparators = []string{",", " ", ".", "'", "’", "\u00a0", "\u202f", "\u2009"}

// skipGroups returns the end of the groups of three digits that follow some digits, if any do.
func skipGroups(text []byte, start, end int, delimiter byte) int {
	if end-start > 3 || at(text, end) == delimiter && at(text, start-1) != '"' {
		return end
	}
	for _, separator := range groupSeparators {
		if at(text, end) != separator[0] {
			continue
		}
		// Commas and spaces also part the items of a list, so their groups must fill a cell.
		endsCell := func(i, step int) bool {
			if at(text, i) == ' ' {
				i += step
			}
			return separator != "," && separator != " " || isBorder(at(text, i)) || separator == " " && at(text, i) == ','
		}
		if !endsCell(start-1, -1) {
			continue
		}
		next := end
		for bytes.HasPrefix(text[next:], []byte(separator)) && skip(text, next+len(separator), isDigit) == next+len(separator)+3 {
			next += len(separator) + 3
		}
		isDecimal := separator == "." && next == end+len(".000")
		if next > end && !isDecimal && endsCell(next, 1) {
			return next
		}
	}
	return end
}

const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

func isUUID(text []byte) bool {
	if at(text, 8) != '-' || len(text) < len(uuidShape) || isAlphanumeric(at(text, len(uuidShape))) {
		return false
	}
	for i, c := range text[:len(uuidShape)] {
		if c != uuidShape[i] && (uuidShape[i] == '-' || !isHex(c)) {
			return false
		}
	}
	return true
}
