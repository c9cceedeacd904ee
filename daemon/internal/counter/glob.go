package counter

import (
	"strings"
	"unicode/utf8"
)

// Match reports whether a name fits a Redis glob. path.Match differs: it stops at slashes,
// works on characters instead of bytes, and rejects patterns that Redis accepts.
func Match(pattern, name string) bool {
	var afterStar, retryName string
	for starred := false; name != "" || pattern != ""; {
		if rest, ok := strings.CutPrefix(pattern, "*"); ok {
			pattern, afterStar, retryName, starred = rest, rest, name, true
			continue
		}
		if pattern != "" && name != "" {
			if rest, ok := matchByte(pattern, name[0]); ok {
				pattern, name = rest, name[1:]
				continue
			}
		}
		if !starred || retryName == "" {
			return false
		}
		retryName = retryName[1:] // only the last star ever needs to take more
		pattern, name = afterStar, retryName
	}
	return true
}

func matchByte(pattern string, c byte) (rest string, ok bool) {
	switch {
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == c
	case pattern[0] != '[':
		return pattern[1:], pattern[0] == c
	}
	set, negated := strings.CutPrefix(pattern[1:], "^")
	for set != "" && set[0] != ']' {
		switch {
		case set[0] == '\\' && len(set) > 1:
			ok, set = ok || set[1] == c, set[2:]
		case len(set) > 2 && set[1] == '-':
			ok, set = ok || min(set[0], set[2]) <= c && c <= max(set[0], set[2]), set[3:]
		default:
			ok, set = ok || set[0] == c, set[1:]
		}
	}
	return strings.TrimPrefix(set, "]"), ok != negated
}

// literalPrefix returns ASCII text with which every match begins.
func literalPrefix(pattern string) string {
	if end := strings.IndexFunc(pattern, func(r rune) bool { return r >= utf8.RuneSelf || strings.ContainsRune(`*?[\`, r) }); end >= 0 {
		return pattern[:end]
	}
	return pattern
}
