package idlist

import "bytes"

// label is what a key or a column's name says about a number.
type label uint8

const (
	labelNone  label = iota
	labelID          // id, order_id, userIds
	labelCopy        // id_str, which repeats the id before it
	labelTime        // ts, created_at, timeUnixNano
	labelOther       // phone, price, trace_id
)

// labelOf judges a name by its last word, which ends at punctuation or where the case changes.
func labelOf(name []byte) label {
	var buffer [16]byte
	rest, last := cutLastWord(name)
	if len(last) > len(buffer) {
		return labelNone
	}
	for i, c := range last {
		buffer[i] = c | 0x20
	}
	switch string(buffer[:len(last)]) {
	case "id", "ids", "snowflake", "pk":
		if _, owner := cutLastWord(rest); bytes.EqualFold(owner, []byte("trace")) || bytes.EqualFold(owner, []byte("span")) {
			return labelOther
		}
		return labelID
	case "str":
		if labelOf(rest[max(0, len(rest)-len(buffer)):]) == labelID {
			return labelCopy
		}
	case "t", "ts", "time", "times", "timestamp", "timestamps", "date", "datetime", "at", "epoch", "utc", "unix", "unixnano", "mtime", "ctime",
		"ms", "millis", "us", "usec", "micros", "ns", "nsec", "nano", "nanos", "nanoseconds",
		"created", "updated", "modified", "deleted", "expires", "deadline":
		return labelTime
	case "phone", "telephone", "tel", "mobile", "msisdn", "fax", "imei", "iccid", "price", "amount", "total", "balance",
		"bytes", "size", "duration", "hash", "checksum", "traceid", "spanid":
		return labelOther
	case "number", "no":
		if _, owner := cutLastWord(rest); bytes.EqualFold(owner, []byte("phone")) || bytes.EqualFold(owner, []byte("card")) {
			return labelOther
		}
	}
	return labelNone
}

func cutLastWord(name []byte) (rest, word []byte) {
	end := len(name)
	for end > 0 && !isLetter(name[end-1]) {
		end--
	}
	isUpper := func(c byte) bool { return c-'A' < 26 }
	start := end
	for start > 0 && isLetter(name[start-1]) {
		start--
		if before := at(name, start-1); isUpper(name[start]) && !isUpper(before) {
			break
		}
	}
	return name[:start], name[start:end]
}
