package api

import (
	"strings"
	"unicode"
)

// Printable replaces what could end a line or steer a terminal with spaces,
// so that text from elsewhere stays text in a reply, a log or a table.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
