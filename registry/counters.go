package registry

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// Space keeps the names of counters and sequences apart.
type Space uint8

// The spaces.
const (
	Counters Space = iota
	Sequences
)

// CounterKey names a counter or a sequence.
type CounterKey struct {
	Space Space
	Name  string
}

// Counter is a counter's state, or the highest number that a sequence has handed to any host.
type Counter struct {
	CounterKey
	Exists     bool
	Unreadable bool // it holds something that is not a counter
	Value      int64
	ExpiresMs  int64 // 0 for never

	// The rest of the exported fields are set by whoever decides an Update.

	// Writes counts the changes made to it.
	Writes int
	// Exact means that the decision holds only for this very value and expiry. Without it the
	// decision may only add to the value and set an expiry from SureUntilMs on.
	Exact bool
	// SetsExpiry means that ExpiresMs was set, even if to what it was believed to be.
	SetsExpiry bool

	stored stored
}

// stored is what a write needs to know of a counter's keys.
type stored struct {
	revision int64 // of the record; 0 if there is none
	version  int64 // the latest revision of the record and its parts
	// expiresMs is the record's own expiry. The part of a shared counter may hold a later one.
	expiresMs int64
	shared    bool
	hasParts  bool
	// fence is the revision of the key that stops additions, and fencedBy its writer's token.
	fence    int64
	fencedBy string
	// contended means that another host changed it after this one had read it.
	contended bool
}

// Version changes with every write. It is 0 for a counter that does not exist.
func (c *Counter) Version() int64 { return c.stored.version }

// SureUntilMs is a time before which no host can have made the counter expire unnoticed, or 0 for never.
func (c *Counter) SureUntilMs() int64 { return c.stored.expiresMs }

// Remove makes the counter absent.
func (c *Counter) Remove() {
	*c = Counter{CounterKey: c.CounterKey, Writes: c.Writes + 1, Exact: true, stored: c.stored}
}

// counterRecord has either field. Format 1 knows only Value, so it never misreads a shared counter.
type counterRecord struct {
	Value   *int64    `json:"value,omitempty"`
	Base    *int64    `json:"base,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

func (r *Registry) folder(space Space) string {
	if space == Sequences {
		return r.prefix + "sequences/"
	}
	return r.prefix + "counters/"
}

// isEscaped is part of the stored format, so it cannot follow Unicode's changing tables.
// It covers control characters, line and direction marks, and invalid UTF-8.
func isEscaped(char rune) bool {
	return char < ' ' || char == '%' || 0x7F <= char && char <= 0x9F ||
		0x2028 <= char && char <= 0x202E || 0x2066 <= char && char <= 0x2069 || char == utf8.RuneError
}

// escape covers what could forge a line or a terminal sequence in etcdctl's output.
// etcd's keys have no structure, so no name can lead out of its folder.
func escape(name string) string {
	if !strings.ContainsFunc(name, isEscaped) {
		return name
	}
	var escaped strings.Builder
	for name != "" {
		char, size := utf8.DecodeRuneInString(name)
		if isEscaped(char) {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&escaped, "%%%02X", b)
			}
		} else {
			escaped.WriteString(name[:size])
		}
		name = name[size:]
	}
	return escaped.String()
}

func (r *Registry) counterKey(key CounterKey) string { return r.folder(key.Space) + escape(key.Name) }

// counterOf reads a counter from its record and parts, which come in etcd's order.
func counterOf(key CounterKey, etcdKey string, found []*mvccpb.KeyValue) Counter {
	counter := Counter{CounterKey: key}
	if len(found) > 0 && len(found[0].Key) == len(etcdKey) {
		counter.readRecord(versionOf(found))
		found = found[1:]
	}
	for _, part := range found {
		counter.readPart(string(part.Key[len(etcdKey):]), part)
	}
	return counter
}

func (c *Counter) readRecord(version Version) {
	c.Exists, c.stored.revision, c.stored.version = true, version.Revision, version.Revision
	record, err := decode[counterRecord]("", version)
	switch {
	case err == nil && record.Value != nil:
		c.Value = *record.Value
	case err == nil && record.Base != nil:
		c.Value, c.stored.shared = *record.Base, true
	default:
		c.Unreadable = true
		return
	}
	if !record.Expires.IsZero() {
		c.ExpiresMs = max(record.Expires.UnixMilli(), 1)
		c.stored.expiresMs = c.ExpiresMs
	}
}

func (c *Counter) encode(shared bool) string {
	record := counterRecord{Value: &c.Value}
	if shared {
		record = counterRecord{Base: &c.Value}
	}
	if c.ExpiresMs != 0 {
		record.Expires = time.UnixMilli(c.ExpiresMs).UTC()
	}
	return encode(record)
}
