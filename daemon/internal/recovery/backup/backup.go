// Package backup keeps a copy of a cluster's keys in one file, whose size follows the number of keys.
//
// The file is a base, which has every key in order, and then the changes since. Only the changes are
// held in memory. When they have grown, the older ones are merged into a new base.
package backup

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/registry/record"
)

// FileName is the backup's in the state directory.
const FileName = "backup"

const (
	format       = 1
	keysPerFrame = 1000
	// Changes stay out of the base for this long, to show what the busiest names gained.
	recentTime = time.Minute
	// When the file is written anew, the recent changes of each such period become one.
	period = recentTime / 6
	// That is once it has doubled, and grown by this many keys. With too many changes, none stays out of the base.
	minMergeKeys, maxChangedKeys = 2000, 300_000
)

// Position is how far a backup has got.
type Position struct {
	// Write is its host's own, and the last thing that it holds. It is zero if there is no backup.
	Write record.Write
	// Earlier lists the eras before that write's.
	Earlier []string
	At      time.Time
}

// History returns as much of the backup's history as a position shows.
func (p Position) History() record.History {
	return record.History{Era: record.Era{ID: p.Write.Era, Earlier: p.Earlier}, Revision: p.Write.Revision}
}

// piece is one frame. Those of the base have no position, and an empty one that has ends the base.
type piece struct {
	Format   int
	Entries  []record.Entry
	Position *Position
	// Base is the end of the base that a piece is part of, or of what a change follows.
	// So nothing is taken from, or added to, a file that has replaced the open one.
	Base record.Write
}

// Backup is for one goroutine at a time.
type Backup struct {
	file    statedir.File
	base    Position
	changes []piece
	// mergeAt is the count of changed keys at which the file has doubled.
	mergeAt int
	// appendable is set while the file is known to end in a whole frame of this process's.
	appendable bool
}

// Open reads a backup as far as it is whole: every such state is one that etcd had.
// It returns an empty backup beside an error.
func Open(file statedir.File) (*Backup, error) {
	b := &Backup{file: file}
	for p, err := range b.pieces() {
		switch {
		case errors.Is(err, fs.ErrNotExist) || err != nil && b.base.Write.Revision != 0:
			return b, nil
		case err != nil:
			return &Backup{file: file}, err
		case p.Position == nil:
		case b.base.Write.Revision == 0 && p.Base != p.Position.Write: // a change, added to a file that had lost its base
			return b, frame.ErrDamaged
		case b.base.Write.Revision == 0:
			b.base = *p.Position
		case p.Base != b.Position().Write:
			return b, nil
		default:
			b.changes = append(b.changes, p)
		}
	}
	return b, nil
}

func (b *Backup) pieces() iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		reader, err := b.file.Open()
		if err != nil {
			yield(piece{}, err)
			return
		}
		defer reader.Close()
		for payload, err := range frame.Read(reader) {
			var p piece
			if err == nil {
				err = gob.NewDecoder(bytes.NewReader(payload)).Decode(&p)
			}
			if err == nil && p.Format > format {
				err = fmt.Errorf("it is of format %d, and this version reads format %d", p.Format, format)
			}
			if !yield(p, err) || err != nil {
				return
			}
		}
	}
}

func (p piece) encode() []byte {
	p.Format = format
	var payload bytes.Buffer
	_ = gob.NewEncoder(&payload).Encode(p) // nothing in it can fail
	return frame.Append(nil, payload.Bytes())
}

// Position returns how far the backup on the disk has got.
func (b *Backup) Position() Position {
	if len(b.changes) > 0 {
		return *b.changes[len(b.changes)-1].Position
	}
	return b.base
}

// Key is a key that exists, or did a minute before the backup's end.
type Key struct {
	// Now has no puts if the key has been deleted, and Before none if it is new.
	Now, Before record.Entry
}

// Keys yields the keys in order. An error is the last thing that it yields.
func (b *Backup) Keys() iter.Seq2[Key, error] { return b.keys(b.oldChanges()) }

// oldChanges returns how many changes are from before the last minute.
func (b *Backup) oldChanges() int {
	end := b.Position().At
	// A clock that was stepped makes a change look old, which only shortens the minute.
	for n, p := range slices.Backward(b.changes) {
		if end.Sub(p.Position.At).Abs() > recentTime {
			return n + 1
		}
	}
	return 0
}

// keys takes Before from the base and so many changes.
func (b *Backup) keys(old int) iter.Seq2[Key, error] {
	type change struct{ now, before *record.Entry }
	changed := map[string]change{}
	for n, p := range b.changes {
		for i := range p.Entries {
			entry := &p.Entries[i]
			c := changed[entry.Path]
			if c.now = entry; n < old {
				c.before = entry
			}
			changed[entry.Path] = c
		}
	}
	return func(yield func(Key, error) bool) {
		paths := slices.Sorted(maps.Keys(changed))
		next := func(base record.Entry) bool {
			c, key := changed[paths[0]], Key{Before: base}
			if key.Now, paths = *c.now, paths[1:]; c.before != nil {
				key.Before = *c.before
			}
			return yield(key, nil)
		}
		for base, err := range b.baseEntries() {
			if err != nil {
				yield(Key{}, err)
				return
			}
			for len(paths) > 0 && paths[0] < base.Path {
				if !next(record.Entry{}) {
					return
				}
			}
			if isChanged := len(paths) > 0 && paths[0] == base.Path; isChanged && !next(base) || !isChanged && !yield(Key{base, base}, nil) {
				return
			}
		}
		for len(paths) > 0 && next(record.Entry{}) {
		}
	}
}

func (b *Backup) baseEntries() iter.Seq2[record.Entry, error] {
	return func(yield func(record.Entry, error) bool) {
		if b.base.Write.Revision == 0 {
			return
		}
		for p, err := range b.pieces() {
			if err != nil {
				yield(record.Entry{}, fmt.Errorf("%w: %w", frame.ErrDamaged, err)) // whatever the cause, it cannot be relied on
				return
			}
			if p.Base != b.base.Write {
				break
			} else if p.Position != nil {
				return
			}
			for _, entry := range p.Entries {
				if !yield(entry, nil) {
					return
				}
			}
		}
		yield(record.Entry{}, frame.ErrDamaged) // the file was cut short or replaced since it was opened
	}
}

// Replace durably makes the backup what fill adds, in order. If fill fails, the backup stays as it was.
func (b *Backup) Replace(position Position, fill func(add func(record.Entry) error) error) error {
	return b.replace(position, nil, fill)
}

func (b *Backup) replace(base Position, changes []piece, fill func(add func(record.Entry) error) error) error {
	count := 0
	err := b.file.Replace(true, func(to io.Writer) error {
		page := piece{Base: base.Write}
		write := func(p piece) error {
			_, err := to.Write(p.encode())
			return err
		}
		err := fill(func(entry record.Entry) (err error) {
			if page.Entries, count = append(page.Entries, entry), count+1; len(page.Entries) == keysPerFrame {
				err, page.Entries = write(page), page.Entries[:0]
			}
			return err
		})
		for _, p := range append([]piece{page, {Position: &base, Base: base.Write}}, changes...) {
			if err == nil {
				err = write(p)
			}
		}
		return err
	})
	if b.appendable = err == nil; err == nil {
		b.base, b.changes, b.mergeAt = base, changes, count+2*countKeys(changes)+minMergeKeys
	}
	return err
}

// Append durably adds the last change of each key up to a position. A deleted key has no puts.
func (b *Backup) Append(position Position, entries []record.Entry) error {
	if err := b.mergeIfDue(); err != nil {
		return err
	}
	change := piece{Entries: entries, Position: &position, Base: b.Position().Write}
	err := b.file.Append(true, change.encode())
	if b.appendable = err == nil; err == nil {
		b.changes = append(b.changes, change)
	}
	return err
}

func countKeys(changes []piece) (keys int) {
	for _, p := range changes {
		keys += len(p.Entries)
	}
	return keys
}

// byPeriod keeps the last change of each key in each period.
func byPeriod(changes []piece) (joined []piece) {
	seen := map[string]bool{}
	for _, p := range slices.Backward(changes) {
		if len(joined) == 0 || !joined[0].Position.At.Truncate(period).Equal(p.Position.At.Truncate(period)) {
			joined = slices.Insert(joined, 0, piece{Position: p.Position})
			clear(seen)
		}
		joined[0].Base = p.Base
		for _, entry := range p.Entries {
			if !seen[entry.Path] {
				seen[entry.Path], joined[0].Entries = true, append(joined[0].Entries, entry)
			}
		}
	}
	return joined
}

func (b *Backup) mergeIfDue() error {
	old := b.oldChanges()
	if changed := countKeys(b.changes); changed > maxChangedKeys {
		old = len(b.changes)
	} else if b.appendable && changed < b.mergeAt {
		return nil
	}
	base := b.base
	if old > 0 {
		base = *b.changes[old-1].Position
	}
	return b.replace(base, byPeriod(b.changes[old:]), func(add func(record.Entry) error) error {
		for key, err := range b.keys(old) {
			if err == nil && key.Before.Puts > 0 {
				err = add(key.Before)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Remove deletes the backup.
func (b *Backup) Remove() error {
	*b = Backup{file: b.file}
	return b.file.Remove()
}
