package registry

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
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
	Stored     Version
	// Writes counts the changes made to it within an Update.
	Writes int
}

type counterRecord struct {
	Value   *int64    `json:"value"`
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

// counterKey escapes what could forge a line or a terminal sequence in etcdctl's output.
// etcd's keys have no structure, so no name can lead out of its folder.
func (r *Registry) counterKey(key CounterKey) string {
	var escaped strings.Builder
	escaped.WriteString(r.folder(key.Space))
	for name := key.Name; name != ""; {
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

func counterOf(key CounterKey, found []*mvccpb.KeyValue) Counter {
	version := versionOf(found)
	counter := Counter{CounterKey: key, Exists: version.Exists(), Stored: version}
	switch record, err := decode[counterRecord]("", version); {
	case !counter.Exists:
	case err != nil || record.Value == nil:
		counter.Unreadable = true
	case record.Expires.IsZero():
		counter.Value = *record.Value
	default:
		counter.Value, counter.ExpiresMs = *record.Value, max(record.Expires.UnixMilli(), 1)
	}
	return counter
}

func (c Counter) encode() string {
	record := counterRecord{Value: &c.Value}
	if c.ExpiresMs != 0 {
		record.Expires = time.UnixMilli(c.ExpiresMs).UTC()
	}
	return encode(record)
}

// ListCounters returns a page of the counters whose names begin with an ASCII prefix.
// from is "" for the first page, and next is "" after the last.
func (r *Registry) ListCounters(ctx context.Context, prefix CounterKey, from string, limit int) (page []Counter, next string, err error) {
	start := r.counterKey(prefix)
	end := clientv3.GetPrefixRangeEnd(start)
	found, err := r.read(ctx, clientv3.OpGet(max(start, from), clientv3.WithRange(end), clientv3.WithLimit(int64(limit)+1)))
	if err != nil {
		return nil, "", err
	}
	for i, kv := range found[0] {
		if i == limit {
			return page, string(kv.Key), nil
		}
		name, err := url.PathUnescape(string(kv.Key[len(r.folder(prefix.Space)):]))
		if err == nil {
			page = append(page, counterOf(CounterKey{prefix.Space, name}, found[0][i:i+1]))
		}
	}
	return page, "", nil
}

type sweepRecord struct {
	At time.Time `json:"at"`
}

// ClaimSweep picks one host in each interval to look for expired counters.
func (r *Registry) ClaimSweep(ctx context.Context, now time.Time, interval time.Duration) (bool, error) {
	key := r.prefix + "sweep"
	found, err := r.read(ctx, clientv3.OpGet(key), clientv3.OpGet(r.folder(Counters), clientv3.WithPrefix(), clientv3.WithLimit(1), clientv3.WithKeysOnly()))
	if err != nil {
		return false, err
	}
	seen := versionOf(found[0])
	if last, _ := decode[sweepRecord](key, seen); len(found[1]) == 0 || now.Sub(last.At).Abs() < interval {
		return false, nil
	}
	claim := clientv3.OpPut(key, encode(sweepRecord{At: now.UTC().Truncate(time.Second)}))
	response, err := r.txn(ctx, unchanged(key, seen), []clientv3.Op{claim}, nil)
	return err == nil && response.Succeeded, err
}
