package registry

import (
	"context"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// Cursor is a place in a listing. The zero Cursor is its start.
//
// A range costs etcd every key up to its end, whatever its limit. So a page ends where the keys stop
// sharing the prefix that the last page's keys shared, and only then is the range widened.
type Cursor struct {
	From  []byte `json:"from,omitempty"`
	Depth int    `json:"depth,omitempty"` // the length of that prefix
	Done  bool   `json:"done,omitempty"`
}

// PageKeys is how many keys a page reads: far more than one counter can have.
const PageKeys = 1000

// Page reads the next keys whose paths have a prefix and come before last, at a revision or with 0 at the latest.
// It returns none only at the end, and never parts a counter from its parts.
func (r *Registry) Page(ctx context.Context, prefix, last string, at Cursor, revision int64) ([]record.Entry, Cursor, error) {
	from, depth := max(prefix, string(at.From)), at.Depth
	for widening := 1; from < last; widening *= 2 {
		depth = min(max(depth, len(prefix)), len(from))
		end := min(kv.Prefix(from[:depth]).End, last)
		found, err := r.Read(ctx, kv.Keys{Key: r.Key(from), End: r.Key(end)}.GetWith(&pb.RangeRequest{Limit: PageKeys + 1, Revision: revision}))
		if err != nil {
			return nil, at, err
		}
		keys := found[0]
		if len(keys) > PageKeys {
			next := RecordPath(keys[PageKeys].Path)
			for len(keys) > 1 && RecordPath(keys[len(keys)-1].Path) == next {
				keys = keys[:len(keys)-1]
			}
			return keys, Cursor{From: []byte(next), Depth: sharedLength(keys[0].Path, next)}, nil
		}
		from, depth = end, depth-widening
		if len(keys) > 0 {
			return keys, Cursor{From: []byte(from), Depth: depth, Done: from >= last}, nil
		}
	}
	return nil, Cursor{Done: true}, nil
}

// PartSeparator comes between the path of a counter's record and the name of one of its parts. No escaped name holds one.
const PartSeparator = "\t"

// RecordPath returns the path of the record that a key is, or is a part of.
func RecordPath(path string) string {
	path, _, _ = strings.Cut(path, PartSeparator)
	return path
}

func sharedLength(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// KeepHistory asks the daemons to compact nothing for a while, so that an export can read one revision.
func (r *Registry) KeepHistory(ctx context.Context, lasting time.Duration) error {
	lease, err := r.Grant(ctx, lasting)
	if err == nil {
		// A receipt would make a snapshot show a process that an idle backup lacks.
		_, err = r.send(ctx, nil, []kv.Op{r.putLeased(etcdconn.ExportingFolder+"latest", "{}", lease)}, nil)
	}
	return err
}
