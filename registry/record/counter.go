package record

import (
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"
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

	// Repair is written into the record, to say what a freeze has done to it.
	Repair string

	Stored StoredCounter
}

// StoredCounter is what a write needs to know of a counter's keys.
type StoredCounter struct {
	Revision int64 // of the record; 0 if there is none
	Version  int64 // the latest revision of the record and its parts
	// ExpiresMs is the record's own expiry. The part of a shared counter may hold a later one.
	ExpiresMs int64
	Repair    string
	Shared    bool
	HasParts  bool
	// Fence is the revision of the key that stops additions, and FencedBy its writer's token.
	Fence    int64
	FencedBy string
	// Contended means that another host changed it after this one had read it.
	Contended bool
}

// Version changes with every write. It is 0 for a counter that does not exist.
func (c *Counter) Version() int64 { return c.Stored.Version }

// SureUntilMs is a time before which no host can have made the counter expire unnoticed, or 0 for never.
func (c *Counter) SureUntilMs() int64 { return c.Stored.ExpiresMs }

// Remove makes the counter absent.
func (c *Counter) Remove() {
	*c = Counter{CounterKey: c.CounterKey, Writes: c.Writes + 1, Exact: true, Stored: c.Stored}
}

// CounterRecord has either number. Format 1 knows only Value, so it never misreads a shared counter.
type CounterRecord struct {
	Value   *int64    `json:"value,omitempty"`
	Base    *int64    `json:"base,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	Repair  string    `json:"repair,omitempty"`
}

// isEscaped is part of the stored format, so it cannot follow Unicode's changing tables.
// It covers control characters, line and direction marks, and invalid UTF-8.
func isEscaped(char rune) bool {
	return char < ' ' || char == '%' || 0x7F <= char && char <= 0x9F ||
		0x2028 <= char && char <= 0x202E || 0x2066 <= char && char <= 0x2069 || char == utf8.RuneError
}

// Escape covers what could forge a line or a terminal sequence in etcdctl's output.
// etcd's keys have no structure, so no name can lead out of its folder.
func Escape(name string) string {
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

// Path returns the key of the counter's record. Paths sort as etcd sorts the keys.
func (k CounterKey) Path() string {
	if k.Space == Sequences {
		return SequencesFolder + Escape(k.Name)
	}
	return CountersFolder + Escape(k.Name)
}

// ParsePath undoes Path. It returns false for a key that was put by hand, and names no counter.
func ParsePath(path string) (key CounterKey, valid bool) {
	folder, escaped, _ := strings.Cut(path, "/")
	if folder+"/" == SequencesFolder {
		key.Space = Sequences
	}
	key.Name, _ = url.PathUnescape(escaped) // a bad escape fails the comparison
	return key, key.Path() == path
}

// An addition to a shared counter cannot overflow unseen. Every host learns the value as it adds, and stops adding in
// that way past maxSharedValue. Only 65,536 hosts, each with a largest update under way, could cross the rest.
const (
	maxSharedValue = 1 << 62
	// An update that is not Exact adds up to MaxSharedWrites amounts of up to MaxSharedAmount to a counter.
	MaxSharedAmount = 1 << 30
	MaxSharedWrites = 1 << 16
)

// FitsShared reports whether hosts may add to a counter of that value without comparing it.
func FitsShared(value int64) bool { return -maxSharedValue < value && value < maxSharedValue }
