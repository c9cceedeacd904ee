package idlist

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	hexadecimal = regexp.MustCompile(`^0[xX]([[:xdigit:]]+)$`)
	prefixed    = regexp.MustCompile(`^[[:alpha:]]+([[:digit:]]+)$`)
)

// ReadArguments scans each argument as a line, and complains of one that holds no ID.
func (s *Scanner) ReadArguments(args []string) {
	s.report.unit = "argument"
	for _, arg := range args {
		s.structured, s.header = false, header{}
		s.scan([]byte(strings.NewReplacer("\r", " ", "\n", " ").Replace(arg)), false)
		if s.hasText && !s.answered {
			s.report.linesWithNone--
			s.takeWord(strings.TrimSpace(arg))
		}
	}
}

// takeWord reads 0x1F and ORD123. Among other text these are addresses and hashes, but an argument is meant as an ID.
func (s *Scanner) takeWord(arg string) {
	word := strings.Trim(arg, "\"'`“”‘’,;")
	if match := hexadecimal.FindStringSubmatch(word); match != nil {
		value, err := strconv.ParseUint(match[1], 16, 64)
		if _, valid := s.judge.layout.UnixMs(value); err != nil || !valid {
			s.complain(s.outsideLayout(word))
			return
		}
		s.accept(number{value: value, fits: true})
		return
	}
	if match := prefixed.FindStringSubmatch(word); match != nil {
		n := number{text: []byte(match[1])}
		// ORD123 is likelier to be a serial number than an ID from the layout's first hour.
		if n.value, n.fits = parseDigits(n.text); s.judge.byValue(n) != unlikely {
			s.accept(n)
			return
		}
	}
	s.reject(arg)
}
