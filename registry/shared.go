package registry

import (
	"math/bits"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

// A counter that hosts contend for becomes shared, so that they add to it without comparing its value.
//
// Its record then holds a base, and its parts are the keys that follow the record's after a tab.
// To add n, a host puts one part for each set bit of n. etcd counts the puts of every key, so the
// value is the base plus each such part's weight times its version. The same transaction reads the
// parts, which tells the host what it added to.
//
// Any other change first puts the fence, which stops all additions, and then writes a new record.
const (
	partPrefix = "\t" // no escaped name holds one
	partsEnd   = "\n"
	// fencePart sorts before the others, so that one comparison covers the record and the fence.
	fencePart  = partPrefix + "!fence"
	expiryPart = partPrefix + "expires"
)

// An addition cannot overflow unseen. Every host learns the value as it adds, and stops adding in this
// way past maxSharedValue. Only 65,536 hosts, each with a largest update under way, could cross the rest.
const (
	maxSharedValue = 1 << 62
	// An update that is not Exact adds up to MaxSharedWrites amounts of up to MaxSharedAmount to a counter.
	MaxSharedAmount = 1 << 30
	MaxSharedWrites = 1 << 16
	// maxWeights keeps an update of MaxUpdateKeys counters within etcd's limit on operations.
	maxWeights = 20
)

func fitsShared(value int64) bool { return -maxSharedValue < value && value < maxSharedValue }

func (c *Counter) readPart(name string, part *mvccpb.KeyValue) {
	if name == fencePart {
		c.stored.fence, c.stored.fencedBy = part.ModRevision, string(part.Value)
		return
	}
	c.stored.hasParts = true
	if !c.stored.shared {
		return // the record was replaced by hand, and the next write removes its parts
	}
	c.stored.version = max(c.stored.version, part.ModRevision)
	if name == expiryPart {
		expires, err := time.Parse(time.RFC3339, string(part.Value))
		c.ExpiresMs = max(c.ExpiresMs, expires.UnixMilli())
		c.Unreadable = c.Unreadable || err != nil
		return
	}
	weight, err := strconv.ParseInt(strings.TrimPrefix(name, partPrefix), 10, 64)
	c.Value += weight * part.Version // may wrap on the way, but the sum fits
	c.Unreadable = c.Unreadable || err != nil
}

// isAddition reports whether a change can be made whatever other hosts have added meanwhile.
func isAddition(before, after *Counter) bool {
	if !before.stored.shared || before.Unreadable || after.Exact || !fitsShared(before.Value) {
		return false
	}
	size, _ := signed(after.Value - before.Value)
	return bits.OnesCount64(size) <= maxWeights
}

func signed(amount int64) (size uint64, sign string) {
	if amount < 0 {
		return uint64(-amount), "-"
	}
	return uint64(amount), "+"
}

// appendAddition appends the puts that make a change for which isAddition holds.
func appendAddition(ops []clientv3.Op, key string, before, after *Counter) []clientv3.Op {
	if before.stored.fence != 0 {
		ops = append(ops, clientv3.OpDelete(key+fencePart))
	}
	size, sign := signed(after.Value - before.Value)
	if size == 0 && after.Writes > 0 && !after.SetsExpiry {
		ops = append(ops, clientv3.OpPut(key+partPrefix+"+0", "")) // WATCH notices every write
	}
	for ; size != 0; size &= size - 1 {
		ops = append(ops, clientv3.OpPut(key+partPrefix+sign+strconv.FormatUint(size&-size, 10), ""))
	}
	if after.SetsExpiry {
		ops = append(ops, clientv3.OpPut(key+expiryPart, api.FormatTime(time.UnixMilli(after.ExpiresMs))))
	}
	return ops
}
