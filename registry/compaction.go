package registry

import (
	"context"
	"errors"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// compactedKey holds the revision, in decimal, to which a daemon last compacted etcd.
const compactedKey = "compacted"

// Why a daemon does not compact an external etcd.
const (
	CompactionOff     = "--etcd-compact is off"
	CompactionShared  = "etcd holds keys outside the prefix"
	CompactionUnseen  = "the etcd user may not look for keys outside the prefix"
	CompactionRefused = "the etcd user may not compact"
)

// ErrCompactionRefused means that etcd keeps compaction for root.
var ErrCompactionRefused = errors.New(CompactionRefused)

// WhyNotCompact returns "" if etcd has no keys but those under the prefix, and the daemon may compact it.
// It costs etcd time for each key that is not ours.
func (r *Registry) WhyNotCompact(ctx context.Context) (string, error) {
	if !r.backend.Compact {
		return CompactionOff, nil
	}
	const first, pastLast = "\x00", "\x00"
	for _, keys := range []kv.Keys{{Key: first, End: r.prefix}, {Key: kv.Prefix(r.prefix).End, End: pastLast}} {
		switch others, err := r.count(ctx, keys); {
		case errors.Is(err, rpctypes.ErrPermissionDenied):
			return CompactionUnseen, nil
		case err != nil:
			return "", err
		case others > 0:
			return CompactionShared, nil
		}
	}
	return "", nil
}

// Compactions is what the daemons know together about compaction.
type Compactions struct {
	Record    record.Version
	Last      int64 // the revision to which a daemon last compacted, or 0
	Exporting bool
}

// Compactions reads it.
func (r *Registry) Compactions(ctx context.Context) (Compactions, error) {
	found, err := r.Read(ctx, r.get(compactedKey), kv.Prefix(r.prefix+etcdconn.ExportingFolder).GetWith(&pb.RangeRequest{KeysOnly: true}))
	if err != nil {
		return Compactions{}, err
	}
	known := Compactions{Record: found.One(0).Version(), Exporting: len(found[1]) > 0}
	known.Last, _ = strconv.ParseInt(known.Record.Value, 10, 64) // a damaged record counts as none
	return known, nil
}

// Compact drops the history before a revision, unless another daemon has compacted since seen was read.
// It returns the record that it wrote, or the zero Version. etcd frees the room some time later.
func (r *Registry) Compact(ctx context.Context, seen record.Version, revision int64) (record.Version, error) {
	value := strconv.FormatInt(revision, 10)
	result, err := r.Write(ctx, Txn{When: r.Unchanged(compactedKey, seen), Then: []kv.Op{r.put(compactedKey, value)}})
	if err != nil || !result.Applied {
		return record.Version{}, err
	}
	if err = r.DropHistory(ctx, revision); errors.Is(err, rpctypes.ErrPermissionDenied) {
		err = ErrCompactionRefused
	}
	return record.Version{Revision: result.Write.Revision, Value: value}, err
}

// OldestRevision returns the first revision that can still be read. A right guess makes it cheap.
func (r *Registry) OldestRevision(ctx context.Context, guess, newest int64) (int64, error) {
	low, high := int64(1), newest // the answer is in this range
	guess = max(guess, 1)
	for guesses := []int64{guess, guess - 1}; low < high; {
		revision := low + (high-low)/2
		if len(guesses) > 0 {
			revision, guesses = min(max(guesses[0], low), high-1), guesses[1:]
		}
		switch held, err := r.HoldsRevision(ctx, revision); {
		case err != nil:
			return 0, err
		case held:
			high = revision
		default:
			low = revision + 1
		}
	}
	return low, nil
}
