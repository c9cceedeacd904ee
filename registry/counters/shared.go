package counters

import (
	"strconv"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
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
	partPrefix = registry.PartSeparator
	partsEnd   = "\n"
	// fencePart sorts before the others, so that one comparison covers the record and the fence.
	fencePart  = partPrefix + "!fence"
	expiryPart = partPrefix + "expires"
)

func readPart(c *record.Counter, name string, part record.Entry) {
	if name == fencePart {
		c.Stored.Fence, c.Stored.FencedBy = part.Revision, part.Value
		return
	}
	c.Stored.HasParts = true
	if !c.Stored.Shared {
		return // the record was replaced by hand, and the next write removes its parts
	}
	c.Stored.Version = max(c.Stored.Version, part.Revision)
	if name == expiryPart {
		expires, err := time.Parse(time.RFC3339, part.Value)
		c.ExpiresMs = max(c.ExpiresMs, expires.UnixMilli())
		c.Unreadable = c.Unreadable || err != nil
		return
	}
	weight, err := strconv.ParseInt(strings.TrimPrefix(name, partPrefix), 10, 64)
	c.Value += weight * part.Puts // may wrap on the way, but the sum fits
	c.Unreadable = c.Unreadable || err != nil
}

func signed(amount int64) (size uint64, sign string) {
	if amount < 0 {
		return uint64(-amount), "-"
	}
	return uint64(amount), "+"
}

// appendAddition appends the puts that make an addition.
func appendAddition(ops []kv.Op, key string, before, after *record.Counter) []kv.Op {
	if before.Stored.Fence != 0 {
		ops = append(ops, kv.One(key+fencePart).Delete())
	}
	size, sign := signed(after.Value - before.Value)
	if size == 0 && after.Writes > 0 && !after.SetsExpiry {
		ops = append(ops, kv.Put(key+partPrefix+"+0", "", 0)) // WATCH notices every write
	}
	for ; size != 0; size &= size - 1 {
		ops = append(ops, kv.Put(key+partPrefix+sign+strconv.FormatUint(size&-size, 10), "", 0))
	}
	if after.SetsExpiry {
		ops = append(ops, kv.Put(key+expiryPart, api.FormatTime(time.UnixMilli(after.ExpiresMs)), 0))
	}
	return ops
}
