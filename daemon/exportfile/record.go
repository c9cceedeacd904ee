// Package exportfile reads and writes the JSON lines of snowflaked export.
package exportfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
)

// Format is the version of the file. Format 1 does not say when it was made.
const Format = 2

// Type says what a line holds.
type Type string

// A file is a Header, then any of the others, then an End.
const (
	Header   Type = "export"
	Counter  Type = "counter"
	Sequence Type = "sequence"
	Mark     Type = "mark"
	Hold     Type = "hold"
	End      Type = "end"
)

// Record is one line.
type Record struct {
	Type Type `json:"type"`

	// Of a Header.
	Format    int        `json:"format,omitempty"`
	ClusterID string     `json:"cluster_id,omitempty"`
	Layout    api.Layout `json:"layout,omitzero"`
	Made      time.Time  `json:"made,omitzero"`
	// Final means that the cluster was frozen, so the file has every number that it had handed out by then.
	Final bool `json:"final,omitempty"`
	// Moving means that a slot which is not in use will not be again.
	Moving bool `json:"moving,omitempty"`

	// Of a Counter or Sequence.
	Name    string    `json:"-"`
	Value   int64     `json:"-"`
	Expires time.Time `json:"expires,omitzero"`

	// Of a Mark or Hold.
	Slot  *api.Slot `json:"slot,omitempty"`
	Host  string    `json:"host,omitempty"`
	Until time.Time `json:"until,omitzero"`
	// InUse marks a slot whose holder may go on to extend its mark.
	InUse bool   `json:"in_use,omitempty"`
	Note  string `json:"note,omitempty"`
}

// written is a Record as it is on its line. JSON cannot hold every name as text, nor JavaScript every value as a number.
type written struct {
	Record
	Text   *string         `json:"name,omitempty"`
	Bytes  []byte          `json:"name_base64,omitempty"`
	Number json.RawMessage `json:"value,omitempty"`
}

// Append appends a record's line.
func Append(out []byte, record Record) ([]byte, error) {
	line := written{Record: record}
	if record.Type == Counter || record.Type == Sequence {
		line.Number = strconv.AppendQuote(nil, strconv.FormatInt(record.Value, 10))
		if strings.ContainsRune(record.Name, utf8.RuneError) {
			line.Bytes = []byte(record.Name)
		} else {
			line.Text = &record.Name
		}
	}
	text, err := json.Marshal(line)
	return append(append(out, text...), '\n'), err
}

// Parse reads a line. It refuses a field that it does not know, which may be a damaged expiry.
func Parse(text []byte) (Record, error) {
	var line written
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&line)
	switch {
	case line.Type == Header && line.Format > Format:
		return Record{}, fmt.Errorf("%w (format %d; this one reads format %d); import it with that version", ErrNewerFormat, line.Format, Format)
	case err != nil:
		return Record{}, fmt.Errorf("it is not a line that snowflaked export writes (%w)", err)
	case len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0:
		return Record{}, errors.New("there is more after its closing brace")
	}
	switch line.Type {
	case Header, End:
		return line.Record, nil
	case Counter, Sequence:
		return line.number()
	case Mark, Hold:
		return line.Record, line.checkSlot()
	}
	return Record{}, fmt.Errorf(`its "type" is %.40q, not counter, sequence, mark or hold`, line.Type)
}

// ErrNewerFormat means that no line of the file can be trusted to mean what it seems to.
var ErrNewerFormat = errors.New("the file was written by a newer snowflaked")

func (w written) number() (record Record, err error) {
	record = w.Record
	switch {
	case (w.Text == nil) == (w.Bytes == nil):
		return Record{}, errors.New(`it needs a "name" or a "name_base64"`)
	case w.Text == nil:
		record.Name = string(w.Bytes)
	case strings.ContainsRune(*w.Text, utf8.RuneError):
		return Record{}, errors.New("its name is not valid UTF-8; save the file as UTF-8")
	default:
		record.Name = *w.Text
	}
	if refusal := counter.CheckName([]byte(record.Name)); refusal != nil {
		return Record{}, errors.New(refusal.Message)
	}
	if record.Value, err = strconv.ParseInt(strings.Trim(string(w.Number), `" `), 10, 64); err != nil {
		return Record{}, fmt.Errorf(`its "value" is not a 64-bit integer: %.40q`, w.Number)
	}
	if record.Type == Sequence && (record.Value < 0 || !record.Expires.IsZero()) {
		return Record{}, errors.New("a sequence cannot be negative or expire")
	}
	return record, nil
}

func (w written) checkSlot() error {
	const maxTextBytes = 1024
	switch {
	case w.Slot == nil || w.Slot.Datacenter < 0 || w.Slot.Worker < 0:
		return errors.New(`it needs a "slot" with a datacenter and a worker`)
	case w.Type == Mark && w.Until.IsZero():
		return errors.New(`a mark needs an "until"`)
	case len(w.Host) > maxTextBytes || len(w.Note) > maxTextBytes:
		return fmt.Errorf("a host or note is limited to %d bytes", maxTextBytes)
	}
	return nil
}
