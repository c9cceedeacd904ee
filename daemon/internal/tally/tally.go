// Package tally holds every rule behind "never twice" for counters and sequences, as pure functions of
// what etcd showed and what a host remembers. It has no I/O, no clock and no words for people.
//
// A number is handed out only after etcd has acknowledged the write that passed it. So none comes twice
// while each write is applied once and etcd keeps it. The argument has five steps.
//
//   - Each write is applied once, and no host serves from an outdated block: rules 1 to 3, in this file.
//   - If etcd loses a write, all counting stops: rules 4 to 8, in loss.go.
//   - Every acknowledged write is in a backup, or with a host that the backup lists: rules 9 to 12, in backups.go and facts.go.
//   - What is put back is never below what was handed out: rules 13 to 16, in refill.go, settle.go and slots.go.
//   - Counting goes on by itself only if nothing can be missing: rules 17 to 20, in thaw.go and found.go.
//
// None of this needs a right clock, but for one case: Has goes by the order of identities to tell a pruned receipt
// from that of a host which has counted on a very old snapshot unawares.
package tally

import (
	"math/bits"
	"slices"

	"snowflaked/registry/record"
)

// WasApplied reports whether a write that etcd did not answer was applied. doubted is its receipt,
// and taken is the receipt of the write that etcd took in its place in the lane.
//
// Rule 1: send a write again only if its receipt shows that it was not applied, and never can be.
// Each write replaces the receipt that it was sent after, so of two such writes etcd applies one.
func WasApplied(doubted, taken string) bool { return doubted == taken }

// maxWeights bounds the keys that one addition puts.
const maxWeights = 20

// IsAddition reports whether a change can be made whatever other hosts have added meanwhile.
//
// Rule 2: only an addition goes without comparing the counter's value. Anything else first fences the counter.
// So does a value near the ends of its range, where an overflow must be seen.
func IsAddition(before, after *record.Counter) bool {
	if !before.Stored.Shared || before.Unreadable || after.Exact || !record.FitsShared(before.Value) {
		return false
	}
	amount := after.Value - before.Value
	return bits.OnesCount64(uint64(max(amount, -amount))) <= maxWeights
}

// HasConfirmedFloor reports whether a holder of blocks has applied the floor that was stored at a revision of an era.
//
// Rule 3: a floor is confirmed only when every registered holder has applied it. A host uses its blocks
// only while it is registered, so one that is cut off either delays the floor or has stopped.
func HasConfirmedFloor(holder record.BlockHolder, era string, revision int64) bool {
	return holder.Era == era && holder.Floors >= revision
}

// MayHaveMissedAFloor reports whether a host that etcd has lacked as a holder of blocks must drop them (rule 3).
// A floor that did not wait for it may be lost. It keeps them only if it registers in the freeze that ends its last era,
// and was not in such a freeze before: no backup has the floors that are imported there.
func MayHaveMissedAFloor(last record.Era, view record.ClusterView) bool {
	isNew := func(era string) bool { return era != last.ID && !slices.Contains(last.Earlier, era) }
	return !view.FrozenByLoss() || last.FrozenByLoss() || slices.ContainsFunc(view.Era.Earlier, isNew)
}
