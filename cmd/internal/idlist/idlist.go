// Package idlist finds IDs in what people have: lists, CSV, JSON, tables, logs and URLs.
//
// A whole number that is an argument, or alone on its line, is an ID. So is every number of a bare list such as [5, 6],
// unless some of them look like IDs or times. Among other text, a number is one only if its value and its label
// both allow it (judge.go). The text is UTF-8, or UTF-16 with a byte-order mark.
package idlist

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"snowflaked/api"
)

// Handler receives what a Scanner finds, in the order of the input.
type Handler struct {
	Found func(id uint64, unixMs int64)
	// Mangled is called for what was meant as an ID and cannot be read as one.
	// Its place is "line 3" or "argument 3".
	Mangled func(place string, err error)
}

// Scanner reads one input. Its memory does not grow with the input or with the length of a line.
type Scanner struct {
	handler Handler
	judge   judge
	report  report
	lexer   lexer
	header  header

	line     int
	midLine  bool // the line began in an earlier piece
	hasText  bool // the line is not blank
	answered bool // the line gave an ID or a complaint
	// structured says that the input has shown itself to be more than a list of IDs.
	structured bool
	// inList says that the last line ended in a comma or an opening bracket.
	inList bool
	lastID uint64
	// idPositions are where earlier lines had an ID. They settle numbers that could also be times.
	idPositions [maxPositions]bool
	position    int // how many long numbers the line has had
}

const maxPositions = 64

// New returns a Scanner for IDs of a layout. It asks now for the time as input arrives.
func New(layout api.PublishedLayout, now func() time.Time, handler Handler) *Scanner {
	return &Scanner{handler: handler, judge: newJudge(layout, now), report: newReport(layout)}
}

// Read scans the input to its end.
func (s *Scanner) Read(input io.Reader) error {
	var split splitter
	pieces := bufio.NewScanner(clockedReader{transform.NewReader(input, encoding.BOMOverride(transform.Nop)), &s.judge})
	pieces.Buffer(make([]byte, 2*pieceBytes), 2*pieceBytes)
	pieces.Split(split.next)
	for pieces.Scan() {
		s.scan(pieces.Bytes(), split.lineGoesOn)
	}
	if s.midLine {
		s.scan(nil, false)
	}
	return pieces.Err()
}

// Found is how many IDs there have been.
func (s *Scanner) Found() int { return s.report.ids }

// Notes returns what the user should know about the input so far, as one sentence for each kind.
func (s *Scanner) Notes() []string { return s.report.notes() }

// clockedReader keeps the judge's time current while a log is being followed.
type clockedReader struct {
	io.Reader
	judge *judge
}

func (r clockedReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	r.judge.readClock()
	return n, err
}

// scan takes a whole line, or one piece of a long line.
func (s *Scanner) scan(piece []byte, lineGoesOn bool) {
	whole := !s.midLine && !lineGoesOn
	if !s.midLine {
		s.line++
		s.hasText, s.answered, s.position = false, false, 0
		s.lexer.startLine()
	}
	s.midLine = lineGoesOn
	trimmed := bytes.TrimSpace(piece)
	if value, isNumber := parseDigits(trimmed); isNumber && whole && (!s.structured || !s.inList) {
		s.hasText, s.inList = true, false
		s.accept(number{text: trimmed, value: value, fits: true})
		return
	}
	s.scanNumbers(piece, whole)
	if len(trimmed) > 0 {
		s.inList = strings.IndexByte(",[", trimmed[len(trimmed)-1]) >= 0
	}
	if !lineGoesOn && s.hasText && !s.answered {
		s.report.linesWithNone++
	}
}

func (s *Scanner) scanNumbers(piece []byte, whole bool) {
	numbers, hasWords := s.lexer.numbers(piece, s.header.delimiter)
	s.hasText = s.hasText || hasWords || len(numbers) > 0
	// The first line may be a header even with small numbers in it, as in "address 2".
	if whole && hasWords && (len(numbers) == 0 || !s.structured && !slices.ContainsFunc(numbers, number.isLong)) {
		s.header.learn(piece, len(numbers) > 0)
	} else if whole {
		s.header.label(piece, numbers)
	}
	s.structured = s.structured || hasWords
	switch {
	case len(numbers) == 0:
	case whole && !hasWords && len(numbers) == 1 && s.standsAlone(piece):
		s.takeAlone(numbers[0])
	case !s.structured && s.isListOfIDs(numbers):
		for _, n := range numbers {
			if len(numbers) > 1 && s.judge.tooEarly(n) {
				s.report.small.add(s.line, n.value)
			}
			s.accept(n)
		}
	default:
		s.takeAmongText(numbers)
	}
}

// standsAlone reports whether a line's only number is more than a cell of a row or an item of an array.
func (s *Scanner) standsAlone(line []byte) bool {
	if !s.structured {
		return true
	}
	return !s.inList && s.header.columns() < 2 && !bytes.ContainsAny(line, ",;[]")
}

func (s *Scanner) takeAlone(n number) {
	if n.isPhone() || n.isFormatted() && n.value < smallestMangled {
		return
	}
	s.accept(n)
}

// isListOfIDs reports whether a line of nothing but numbers is to be taken whole.
// It is not if some of them look like IDs or times: then it is a row, and each number is judged.
func (s *Scanner) isListOfIDs(numbers []number) bool {
	for _, n := range numbers {
		if n.isFormatted() || n.text[0] == '+' || n.fits && (isUnixTime(n.value, s.judge.nowMs) || s.judge.byValue(n) == likely) {
			return false
		}
	}
	return true
}

func (s *Scanner) takeAmongText(numbers []number) {
	inList := !s.structured
	for _, n := range numbers {
		verdict := s.judge.verdict(n)
		position := min(s.position, maxPositions-1)
		if n.isLong() {
			s.position++
		}
		if verdict == perhapsTime && (inList || s.idPositions[position]) || verdict == farAhead && inList {
			verdict = likely
		}
		if n.label == labelID && s.isOwnOutput(n) {
			verdict = likely
		}
		switch {
		case verdict == likely && n.label == labelCopy && n.value == s.lastID:
		case verdict == likely:
			s.idPositions[position] = true
			s.accept(n)
		default:
			s.structured = true
			// In a line of nothing but numbers, even a small one may have been meant as an ID.
			if verdict != unlikely || inList && n.form == integer {
				s.report.skipped.add(s.line, n.value)
			}
		}
	}
}

// isOwnOutput recognises the JSON that decode prints by the ID's own time after it.
func (s *Scanner) isOwnOutput(n number) bool {
	rest, hasTime := bytes.CutPrefix(n.after, []byte(`","time":"`))
	unixMs, valid := s.judge.layout.UnixMs(n.value)
	return hasTime && valid && bytes.HasPrefix(rest, api.AppendTime(nil, time.UnixMilli(unixMs)))
}

// accept takes a number that is meant as an ID, and complains if it cannot be one.
func (s *Scanner) accept(n number) {
	unixMs, valid := s.judge.layout.UnixMs(n.value)
	switch {
	case n.form == grouped:
		s.complain(fmt.Errorf("%.40q could be one formatted number or several IDs; write IDs as plain digits, one on each line", n.text))
	case !n.isExact() || !n.fits || !valid:
		s.reject(string(n.text))
	default:
		s.answered, s.lastID = true, n.value
		s.report.count(s.line, n.value, unixMs-s.judge.nowMs)
		if n.form == zeroFraction {
			s.report.countZeroFraction(s.line, n.value)
		}
		s.handler.Found(n.value, unixMs)
	}
}

func (s *Scanner) reject(text string) {
	_, err := api.ParseID(text)
	if _, fits := parseDigits([]byte(text)); fits || err == nil {
		err = s.outsideLayout(text)
	}
	s.complain(err)
}

func (s *Scanner) outsideLayout(text string) error {
	return fmt.Errorf("%.40s is outside the range of layout %s", text, s.judge.layout)
}

func (s *Scanner) complain(err error) {
	s.answered = true
	s.handler.Mangled(s.report.place(s.line), err)
}
