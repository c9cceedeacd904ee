package journal

import (
	"slices"
	"sync"

	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// keptWrites is several seconds of a busy host's.
const keptWrites = 10_000

// update is what one write left of its names. It is never changed.
type update struct {
	write   record.Write
	changes []record.Change
	// frame is kept, so that writing the file anew costs no encoding.
	frame func() []byte
}

func newUpdate(write record.Write, changes []record.Change) update {
	return update{write, changes, sync.OnceValue(entry{Write: write, Changes: changes}.frame)}
}

func updateOf(updated counters.Updated) update {
	changes := make([]record.Change, 0, len(updated.Counters))
	for i := range updated.Counters {
		if after := &updated.Counters[i]; after.Writes > 0 {
			changes = append(changes, tally.ChangeOf(&updated.Before[i], after, updated.Write.Revision))
		}
	}
	return newUpdate(updated.Write, changes)
}

// updates is in the order of each name's writes. Most are confirmed within seconds, so they have no index.
type updates struct {
	list    []update
	changes int
}

func (u *updates) add(next update) {
	u.list, u.changes = append(u.list, next), u.changes+len(next.changes)
}

func (u *updates) drop(unwanted func(record.Write) bool) {
	all := u.list
	*u = updates{}
	for _, one := range all {
		if !unwanted(one.write) {
			u.add(one)
		}
	}
}

// last returns the latest write of an era, or the zero one.
func (u *updates) last(era string) (last record.Write) {
	for _, one := range u.list {
		if one.write.Era == era && one.write.Revision > last.Revision {
			last = one.write
		}
	}
	return last
}

// compact keeps the last change of each name in each era. An import after a loss must not replace a write that has yet to be put back.
func (u *updates) compact() {
	type name struct{ era, path string }
	all, later := u.list, map[name]*record.Change{}
	*u = updates{}
	for n, one := range slices.Backward(all) {
		kept := make([]record.Change, 0, len(one.changes))
		for _, change := range one.changes {
			if last := later[name{one.write.Era, change.Path}]; last != nil {
				*last = tally.Replace(change, *last)
			} else {
				kept = append(kept, change)
				later[name{one.write.Era, change.Path}] = &kept[len(kept)-1]
			}
		}
		// The first write that a loss has taken may show a fork, so the oldest are kept though they are empty.
		if len(one.changes) == 0 && n < keptWrites {
			u.add(one)
		} else if len(kept) > 0 || n < keptWrites {
			u.add(update{write: one.write, changes: kept})
		}
	}
	slices.Reverse(u.list)
	for n, one := range u.list {
		if one.frame == nil {
			u.list[n] = newUpdate(one.write, slices.Clone(one.changes))
		}
	}
}
