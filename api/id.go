// Package api holds what applications and the daemon share: IDs, layouts,
// refusals and the status. It imports the standard library only.
package api

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// ID is a Snowflake ID. In JSON it is a string, because JavaScript rounds integers above 2^53.
type ID int64

// Run is Count IDs: First, First+Step, First+2*Step and so on.
type Run struct {
	First ID
	Step  int64
	Count int
}

// MaxBatch is the most IDs or sequence numbers that one request may ask for.
const MaxBatch = 100_000

// Take removes the first n IDs from r and returns them.
func (r *Run) Take(n int) Run {
	head := Run{First: r.First, Step: r.Step, Count: n}
	r.First += ID(int64(n) * r.Step)
	r.Count -= n
	return head
}

// AppendTo appends every ID of the run.
func (r Run) AppendTo(ids []ID) []ID {
	for i := range r.Count {
		ids = append(ids, r.First+ID(int64(i)*r.Step))
	}
	return ids
}

var floatingPoint = regexp.MustCompile(`^[0-9]+([.,][0-9]*([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)$`)

// ParseID reads an ID written in decimal.
func ParseID(text string) (ID, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err == nil && n >= 0:
		return ID(n), nil
	case floatingPoint.MatchString(text):
		return 0, fmt.Errorf("%.40q is a floating-point number, which cannot be trusted with an ID's last digits; export the column as text", text)
	case err != nil && !errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%.40q is not an ID: an ID is a whole number in decimal", text)
	case strings.HasPrefix(text, "-"):
		return 0, fmt.Errorf("%.40q is negative, and no ID is", text)
	default:
		return 0, fmt.Errorf("%.40q does not fit in 63 bits, as every ID does", text)
	}
}

func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// MarshalText writes the ID in decimal, which makes it a string in JSON.
func (id ID) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(id), 10), nil }

// UnmarshalText reads an ID in decimal.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, err := ParseID(string(text))
	if err == nil {
		*id = parsed
	}
	return err
}

// UnmarshalJSON reads a string or a number. Like the standard types, it ignores null.
func (id *ID) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return id.UnmarshalText(bytes.Trim(data, `"`))
}

// Value stores the ID in a database as a 64-bit integer.
func (id ID) Value() (driver.Value, error) { return int64(id), nil }

// Scan reads the ID from an integer or text column. For a nullable column use sql.Null[api.ID].
func (id *ID) Scan(column any) error {
	switch value := column.(type) {
	case int64:
		*id = ID(value)
		return nil
	case uint64:
		return id.UnmarshalText(strconv.AppendUint(nil, value, 10))
	case []byte:
		return id.UnmarshalText(value)
	case string:
		return id.UnmarshalText([]byte(value))
	default:
		return fmt.Errorf("cannot read an ID from a column of type %T", column)
	}
}
