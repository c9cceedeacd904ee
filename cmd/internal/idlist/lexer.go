package idlist

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lexer finds the numbers of a line and the keys that name them. It leaves out digits that are
// part of a word, a hash, a UUID or an escape.
type lexer struct {
	found   []number
	label   label // of the key whose value comes next
	inArray bool  // the key's value is an array, so its label holds for every item
	words   int   // how many words the line has had
	midWord bool  // the last piece ended inside a word
}

func (l *lexer) startLine() {
	l.words, l.midWord = 0, false
	if !l.inArray {
		l.label = labelNone
	}
}

// numbers returns the numbers of a piece, which are valid until the next call,
// and whether it holds anything but numbers and the punctuation of a list.
func (l *lexer) numbers(piece []byte, delimiter byte) (numbers []number, hasWords bool) {
	l.found = l.found[:0]
	i := 0
	if l.midWord {
		i = skip(piece, 0, isAlphanumeric)
	}
	l.midWord = len(piece) > 0 && isAlphanumeric(piece[len(piece)-1])
	if isRowNumber(piece) {
		hasWords = true
	}
	for i < len(piece) {
		c := piece[i]
		if !isAlphanumeric(c) {
			size, isText := l.punctuation(piece[i:], at(piece, i-1))
			i, hasWords = i+size, hasWords || isText
			continue
		}
		n, end, isNumber := readNumber(piece, i, delimiter)
		if isNumber {
			n.label, n.offset, n.after = l.label, i, piece[end:]
			l.found = append(l.found, n)
			if !l.inArray {
				l.label = labelNone
			}
		} else {
			hasWords = true
			l.word(piece, i, end)
		}
		i = end
	}
	return l.found, hasWords
}

// isRowNumber reports whether a line starts as redis-cli numbers its replies: 1) "5".
func isRowNumber(line []byte) bool {
	line = bytes.TrimLeft(line, " ")
	end := skip(line, 0, isDigit)
	return end > 0 && end < 8 && at(line, end) == ')' && at(line, end+1) == ' '
}

// punctuation returns the size of the character or escape at the start of text, and whether a plain list would lack it.
func (l *lexer) punctuation(text []byte, before byte) (size int, isText bool) {
	switch c := text[0]; c {
	case '[':
		l.inArray = l.label != labelNone
		return 1, false
	case ']':
		l.label, l.inArray = labelNone, false
		return 1, false
	case ',', ';', '&':
		if !l.inArray {
			l.label = labelNone
		}
		return 1, c == '&'
	case ' ', '\t', '"', '\'', '`', '|', '(', ')', '=':
		return 1, false
	case '+', '-':
		return 1, isDigit(before) || !isDigit(at(text, 1))
	case '%', '\\', '\x1b':
		return escapeSize(text), true
	}
	r, size := utf8.DecodeRune(text)
	return size, !unicode.IsSpace(r) && !strings.ContainsRune("“”‘’„«»\ufeff\u200b", r)
}

// escapeSize measures %2C, \n, \u0022 or a terminal's colour code, whose last character would otherwise start a word.
func escapeSize(text []byte) int {
	switch next := at(text, 1); {
	case text[0] == '%' && isHex(next) && isHex(at(text, 2)):
		return 3
	case text[0] == '\\' && next == 'u' && len(text) >= 6 && skip(text[:6], 2, isHex) == 6:
		return 6
	case text[0] == '\\' && strings.IndexByte(`nrt\`, next) >= 0:
		return 2
	case text[0] == '\x1b' && next == '[':
		return min(len(text), 1+skip(text, 2, func(c byte) bool { return isDigit(c) || c == ';' }))
	}
	return 1
}

// word notes the label of a word that ends a key, as in "id": or ts= or, at the start of a line, phone: or time |.
func (l *lexer) word(piece []byte, start, end int) {
	const longestKey = 64
	l.label, l.inArray = labelNone, false
	sign := skip(piece, end, func(c byte) bool { return c == '"' || c == '\'' || c == '\\' || c == ' ' })
	c := at(piece, sign)
	if isJoiner(at(piece, end)) {
		return // the name goes on
	}
	l.words++
	if c != ':' && c != '=' && c != '|' {
		return
	}
	// In a sentence such as "order created: 123", the word before the colon does not name the number.
	quoted := at(piece, end) == '"' || at(piece, end) == '\'' || at(piece, end) == '\\'
	if c == ':' && !quoted && l.words > 1 && at(piece, sign+1) == ' ' {
		return
	}
	// psql's expanded display has a name, one bar and a value on each line.
	if c == '|' && (l.words > 1 || start > 0 && at(piece, start-1) == ' ' || at(piece, end) != ' ' || bytes.Count(piece, []byte("|")) > 1) {
		return
	}
	for start > max(0, end-longestKey) && (isAlphanumeric(piece[start-1]) || isJoiner(piece[start-1])) {
		start--
	}
	l.label = labelOf(piece[start:end])
}

func isDigit(c byte) bool        { return c-'0' < 10 }
func isLetter(c byte) bool       { return c|0x20-'a' < 26 }
func isHex(c byte) bool          { return isDigit(c) || c|0x20-'a' < 6 }
func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }
func isJoiner(c byte) bool       { return c == '_' || c == '-' || c == '.' }

// at returns 0 outside the text.
func at(text []byte, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

// skip returns the first index from i whose byte does not match.
func skip(text []byte, i int, matches func(byte) bool) int {
	for i < len(text) && matches(text[i]) {
		i++
	}
	return i
}
