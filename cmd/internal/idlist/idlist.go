// Package idlist reads IDs as people paste and save them: in a column, a CSV row,
// a JSON array or an SQL list.
package idlist

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"snowflaked/api"
)

const maxLineBytes = 256 << 20

// groupedDigits finds one number that would otherwise be read as several: 1,050,118 or 1 050 118 or 12,00.
var groupedDigits = regexp.MustCompile(`(?:^|[^\d.])(\d{1,3}(?:[,.'’ \x{a0}\x{202f}\x{2009}]\d{3})+|\d+,0+)(?:$|[^\d])`)

func isSeparator(r rune) bool {
	return (r < '0' || r > '9') && (unicode.IsSpace(r) || strings.ContainsRune(",;|\"'`“”‘’„«»[]()=\ufeff\u200b", r))
}

// Read calls found for each ID, and complain for each line that holds anything else.
// Such a line yields no ID, since its pieces may belong to one damaged number.
func Read(input io.Reader, complain func(line int, err error), found func(line int, id api.ID)) error {
	lines := bufio.NewScanner(transform.NewReader(input, encoding.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	var ids []api.ID
	line := 1
	for ; lines.Scan(); line++ {
		var err error
		if ids, err = parseLine(ids[:0], lines.Text()); err != nil {
			complain(line, err)
		}
		for _, id := range ids {
			found(line, id)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over %d MiB; put one ID on each line", line, maxLineBytes>>20)
	}
	return lines.Err()
}

func parseLine(ids []api.ID, text string) ([]api.ID, error) {
	var problem error
	short := false
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		id, err := api.ParseID(word)
		if ids, short = append(ids, id), short || len(word) <= 3; problem == nil {
			problem = err
		}
	}
	if problem == nil && short && len(ids) > 1 {
		if match := groupedDigits.FindStringSubmatch(text); match != nil {
			problem = fmt.Errorf("%.40q could be one formatted number or several IDs; write IDs as plain digits, one on each line", match[1])
		}
	}
	if problem != nil {
		return nil, problem
	}
	return ids, nil
}
