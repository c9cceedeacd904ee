// Package resp encodes and decodes the part of the Redis protocol that the daemon speaks.
package resp

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// Limits on one request.
const (
	MaxRequestBytes = 64 << 10
	MaxArguments    = 1024
)

var (
	errTooLong    = fmt.Errorf("a request is limited to %d bytes", MaxRequestBytes)
	errTooMany    = fmt.Errorf("a request is limited to %d arguments", MaxArguments)
	errBadLength  = errors.New("invalid length")
	errNotBulk    = errors.New("expected a bulk string")
	errOpenQuotes = errors.New("unbalanced quotes in request")
)

// ParseRequest reads one request, an array of bulk strings or a typed line, from the front of in.
// It appends the words to args; they may point into in. size is the request's length,
// or 0 if it has not fully arrived. A blank line is a request with no words.
// After an error the stream cannot be read further.
func ParseRequest(in []byte, args [][]byte) (words [][]byte, size int, err error) {
	if len(in) == 0 {
		return args, 0, nil
	}
	window := in[:min(len(in), MaxRequestBytes)]
	if in[0] == '*' {
		words, size, err = parseArray(window, args)
	} else {
		words, size, err = parseLine(window, args)
	}
	if size == 0 && err == nil && len(window) == MaxRequestBytes {
		err = errTooLong
	}
	return words, size, err
}

func parseArray(in []byte, args [][]byte) ([][]byte, int, error) {
	count, at, err := parseLength(in, 1)
	if count > MaxArguments {
		return args, 0, errTooMany
	}
	if at == 0 {
		return args, 0, err
	}
	for range count {
		if at == len(in) {
			return args, 0, nil
		}
		if in[at] != '$' {
			return args, 0, errNotBulk
		}
		length, start, err := parseLength(in, at+1)
		end := start + length
		switch {
		case end+2 > MaxRequestBytes:
			return args, 0, errTooLong
		case start == 0 || end+2 > len(in):
			return args, 0, err
		case in[end] != '\r' || in[end+1] != '\n':
			return args, 0, errBadLength
		}
		args, at = append(args, in[start:end]), end+2
	}
	return args, at, nil
}

// parseLength reads digits and CRLF. next is 0 if the line is incomplete, invalid or past every limit.
func parseLength(in []byte, start int) (length, next int, err error) {
	for i := start; i < len(in) && length <= MaxRequestBytes; i++ {
		switch c := in[i]; {
		case '0' <= c && c <= '9':
			length = length*10 + int(c-'0')
		case c != '\r' || i == start || i+1 < len(in) && in[i+1] != '\n':
			return 0, 0, errBadLength
		case i+1 < len(in):
			return length, i + 2, nil
		}
	}
	return length, 0, nil
}

func parseLine(in []byte, args [][]byte) ([][]byte, int, error) {
	line, _, complete := bytes.Cut(in, []byte{'\n'})
	if !complete {
		return args, 0, nil
	}
	rest := bytes.TrimPrefix(line, []byte("\ufeff"))
	for count := 0; ; count++ {
		if rest = bytes.TrimLeft(rest, " \t\r"); len(rest) == 0 {
			return args, len(line) + 1, nil
		}
		if count == MaxArguments {
			return args, 0, errTooMany
		}
		word, after, ok := cutWord(rest)
		if !ok {
			return args, 0, errOpenQuotes
		}
		args, rest = append(args, word), after
	}
}

func cutWord(text []byte) (word, rest []byte, ok bool) {
	switch text[0] {
	case '\'':
		return bytes.Cut(text[1:], []byte{'\''})
	case '"':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case '"':
				plain, err := strconv.Unquote(string(text[:i+1]))
				return []byte(plain), text[i+1:], err == nil
			}
		}
		return nil, nil, false
	}
	for i, c := range text {
		if c == ' ' || c == '\t' || c == '\r' {
			return text[:i], text[i:], true
		}
	}
	return text, nil, true
}

// AppendRequest appends a request as an array of bulk strings.
func AppendRequest(out []byte, words ...string) []byte {
	out = AppendArray(out, len(words))
	for _, word := range words {
		out = AppendBulk(out, word)
	}
	return out
}

// Repeats counts how often the first size bytes of in occur back to back, up to limit.
func Repeats(in []byte, size, limit int) int {
	count := 1
	for rest := in[size:]; count < limit && bytes.HasPrefix(rest, in[:size]); rest = rest[size:] {
		count++
	}
	return count
}
