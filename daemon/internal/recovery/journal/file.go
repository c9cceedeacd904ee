package journal

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/registry/record"
)

// FileName is the journal's in the state directory.
const FileName = "journal"

const (
	format = 2
	// writePatience is how long a reply waits for the kernel to take a write. That is instant unless the disk hangs.
	writePatience = 100 * time.Millisecond
	// leastOutdated is how many outdated changes the file, or the memory, may always hold.
	leastOutdated = 10_000
)

// entry is one frame of the file: an update, an attempt at one, or the end of a write of the file.
// The file has all that came before its last serial number.
type entry struct {
	Format  int              `json:"format,omitempty"`
	Write   record.Write     `json:"write,omitzero"`
	Changes []record.Change  `json:"changes,omitempty"`
	Serial  int64            `json:"serial,omitempty"`
	Counts  map[string]int64 `json:"counts,omitempty"`
	Facts   *facts           `json:"facts,omitempty"`
	// Attempts has no changes for one that is resolved.
	Attempts attempts `json:"attempts,omitempty"`
}

func (e entry) frame() []byte {
	payload, _ := json.Marshal(e) // nothing in it can fail
	return frame.Append(nil, payload)
}

// queue is what is on its way to the file. One goroutine at a time writes it, so that a hung disk holds up no reply.
type queue struct {
	serial   int64
	pending  []update
	newFacts bool
	// rewrite is set if the next write must replace the file, and flush if that must also reach the disk.
	rewrite, flush bool
	fileChanges    int
	// written is closed once what is pending has been tried. It is nil while nothing is pending.
	written chan struct{}
	writing bool
	// stored is the last serial number that the file is known to have.
	stored  int64
	stalled bool
	failure error
}

// Open reads the journal. identity returns the process's.
// If the file may lack something, the host keeps the writes and the needs that it finds, and answers for no earlier process.
func Open(file statedir.File, state *statedir.State, identity func() string) *Journal {
	j := &Journal{file: file, state: state, identity: identity, attempts: attempts{}, counts: map[string]int64{}}
	j.load()
	origin := state.Origin()
	if origin.Copied || origin.RolledBack || origin.Missing || j.serial < state.Journal() || !j.facts.Closed && !origin.IsOriginal() {
		era := record.Era{ID: state.Seen().Era}
		_ = json.Unmarshal(state.Memo().Era, &era) // format 2 has none
		j.facts.Forget(era)
		if seen := keeper.SeenOf(state.Seen()); state.Memo().Counting && seen.Era != "" {
			j.facts.NeedAllSeen(era, seen)
		}
	}
	j.remindState()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.serial, j.facts.Closed, j.rewrite = max(j.serial, state.Journal()), false, true
	j.store()
	return j
}

// remindState adds the last write to what the host remembers. Without a live record, that can be a second behind.
func (j *Journal) remindState() {
	seen := j.state.Seen()
	writes, last := keeper.SeenOf(seen).Writes, j.updates.last(seen.Era)
	if last.Revision != 0 && !slices.ContainsFunc(writes, func(w record.Write) bool { return w.Revision >= last.Revision }) {
		seen.Writes, _ = json.Marshal(append(writes, last)) // nothing in it can fail
		j.state.RecordSeen(seen)
	}
}

func (j *Journal) load() {
	reader, err := j.file.Open()
	if err != nil {
		return
	}
	defer reader.Close()
	for payload, err := range frame.Read(reader) {
		var e entry
		if err != nil || json.Unmarshal(payload, &e) != nil || e.Format != 0 && e.Format != format {
			return // a torn end was never acknowledged, and anything worse shows in the serial number
		}
		if j.serial = max(j.serial, e.Serial); e.Facts != nil {
			j.facts = *e.Facts
		}
		j.attempts.apply(e.Attempts)
		if maps.Copy(j.counts, e.Counts); e.Write.Revision != 0 {
			j.updates.add(newUpdate(e.Write, e.Changes))
		}
	}
}

// enqueue has the file brought up to date. It needs the lock.
func (j *Journal) enqueue() (written <-chan struct{}) {
	j.serial++
	j.fileChanges++
	if j.rewrite = j.rewrite || j.stalled || j.fileChanges > 2*j.updates.changes+leastOutdated; j.rewrite {
		j.pending = nil
	}
	if j.written == nil {
		j.written = make(chan struct{})
	}
	if !j.writing {
		j.writing = true
		go j.write()
	}
	return j.written
}

// store returns once the file is up to date, or the state knows that it is not. It needs the lock, and frees it while it waits.
func (j *Journal) store() (inFile bool) {
	written, serial, stalled := j.enqueue(), j.serial, j.stalled
	if !stalled {
		j.mu.Unlock()
		patience := time.NewTimer(writePatience)
		select {
		case <-written:
		case <-patience.C:
			stalled = true
		}
		patience.Stop()
		j.mu.Lock()
	}
	if inFile = j.stored >= serial; !inFile {
		j.stalled = j.stalled || stalled && j.writing
		j.state.RecordJournal(serial, false)
	}
	return inFile
}

func (j *Journal) write() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.written != nil {
		some, end, written, rewrite, durable := j.pending, j.end(), j.written, j.rewrite, j.flush || j.facts.Closed
		if j.pending, j.written, j.rewrite, j.flush, j.newFacts = nil, nil, false, false, false; rewrite {
			some, j.fileChanges = j.updates.list, j.updates.changes
		}
		j.mu.Unlock()
		err := j.writeFile(some, end, rewrite, durable)
		j.state.RecordJournal(end.Serial, err == nil)
		j.mu.Lock()
		switch j.failure, j.stalled = err, false; {
		case err != nil:
			j.rewrite = true // the file may end in part of a frame
		case j.lapse != Lapse{}:
			j.stored, j.lapse, j.newFacts = end.Serial, Lapse{}, true
			j.enqueue()
		default:
			j.stored = end.Serial
		}
		close(written)
	}
	j.writing = false
}

// end returns the entry that ends a write, so that a file which is cut short lacks it.
func (j *Journal) end() entry {
	counting := j.facts.Counted.Identity()
	end := entry{Serial: j.serial, Counts: map[string]int64{counting: j.counts[counting]}}
	if j.newFacts || j.rewrite {
		end.Facts, end.Counts = new(j.facts), j.answeredCounts()
	}
	if j.rewrite {
		end.Attempts = maps.Clone(j.attempts)
	}
	if j.lapse != (Lapse{}) { // the write may hang, and land after further replies have left
		end.Counts = nil
	}
	return end
}

func (j *Journal) writeFile(some []update, end entry, replace, durable bool) error {
	frames := make([][]byte, 0, len(some)+2)
	if replace {
		frames = append(frames, entry{Format: format}.frame())
	}
	for _, one := range some {
		frames = append(frames, one.frame())
	}
	data := slices.Concat(append(frames, end.frame())...)
	if !replace {
		return j.file.Append(false, data)
	}
	return j.file.Replace(durable, func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	})
}

// Failure returns why the last write failed, if it did.
func (j *Journal) Failure() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure
}

// Close flushes the journal to the disk, so that it survives a reboot. Nothing may be added afterwards.
func (j *Journal) Close(patience time.Duration) error {
	j.mu.Lock()
	j.facts.Closed, j.rewrite, j.lapse = true, true, Lapse{}
	j.mu.Unlock()
	return j.Flush(patience)
}

// Flush makes what the journal holds now survive a power cut.
func (j *Journal) Flush(patience time.Duration) error {
	j.mu.Lock()
	j.rewrite, j.flush = true, true
	written := j.enqueue()
	j.mu.Unlock()
	select {
	case <-written:
		return j.Failure()
	case <-time.After(patience):
		return errors.New("the disk is not responding")
	}
}
