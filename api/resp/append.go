package resp

import (
	"strconv"

	"snowflaked/api"
)

// Version is 2 or 3, as a client chose with HELLO.
type Version int

func appendHeader(out []byte, kind byte, n int64) []byte {
	return append(strconv.AppendInt(append(out, kind), n, 10), '\r', '\n')
}

// AppendSimple appends a status reply. text must not come from a client.
func AppendSimple(out []byte, text string) []byte {
	return append(append(append(out, '+'), text...), '\r', '\n')
}

// AppendError appends an error reply on one line, whatever text holds.
func AppendError(out []byte, text string) []byte {
	return append(append(append(out, '-'), api.Printable(text)...), '\r', '\n')
}

// AppendInt appends an integer reply.
func AppendInt(out []byte, n int64) []byte { return appendHeader(out, ':', n) }

// AppendBulk appends a bulk string.
func AppendBulk[Text string | []byte](out []byte, text Text) []byte {
	return append(append(appendHeader(out, '$', int64(len(text))), text...), '\r', '\n')
}

// AppendBulkInt appends a number as a bulk string, which no client rounds.
func AppendBulkInt(out []byte, n int64) []byte {
	var digits [20]byte
	return AppendBulk(out, strconv.AppendInt(digits[:0], n, 10))
}

// AppendArray appends the header of an array of n replies.
func AppendArray(out []byte, n int) []byte { return appendHeader(out, '*', int64(n)) }

// AppendMap appends the header of a map of n pairs: a flat array in RESP2.
func (v Version) AppendMap(out []byte, n int) []byte {
	if v == 3 {
		return appendHeader(out, '%', int64(n))
	}
	return AppendArray(out, 2*n)
}

// AppendNull appends a missing value.
func (v Version) AppendNull(out []byte) []byte { return v.appendNull(out, '$') }

// AppendNullArray appends a missing array.
func (v Version) AppendNullArray(out []byte) []byte { return v.appendNull(out, '*') }

func (v Version) appendNull(out []byte, kind byte) []byte {
	if v == 3 {
		return append(out, "_\r\n"...)
	}
	return appendHeader(out, kind, -1)
}
