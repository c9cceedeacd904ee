package journal

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/registry/record"
)

// FileName is the journal's in the state directory.
const FileName = "journal"

const (
	format = 1
	// writePatience is how long a reply waits for the kernel to take a write. That is instant unless the disk hangs.
	writePatience = 100 * time.Millisecond
	// minRewrite is how many outdated writes the file may hold before it is written anew.
	minRewrite     = 10_000
	writesPerEntry = 1000
)

// entry is one frame of the file. The file has every entry up to its last serial number, or a summary of them.
type entry struct {
	Format int              `json:"format,omitempty"`
	Serial int64            `json:"serial"`
	Facts  *facts           `json:"facts,omitempty"`
	Writes []record.Written `json:"writes,omitempty"`
}

// queue is the entries on their way to the file. One goroutine at a time writes them, so that a hung disk holds up no reply.
type queue struct {
	serial  int64
	pending []entry
	// rewrite is set if the next write must replace the file.
	rewrite    bool
	fileWrites int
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
	j := &Journal{file: file, state: state, identity: identity, writes: map[name]record.Written{}}
	j.load()
	origin := state.Origin()
	if origin.Copied || origin.RolledBack || origin.Missing || j.serial < state.Journal() || !j.facts.Closed && !origin.IsOriginal() {
		era := record.Era{ID: state.Seen().Era}
		_ = json.Unmarshal(state.Memo().Era, &era) // format 2 has none
		j.facts.Forget(era)
		// It may have counted while no backup followed, up to the last revision that its state file has.
		if seen := state.Seen(); state.Memo().Counting && j.facts.Needs.Era == seen.Era {
			j.facts.Needs.Revision = max(j.facts.Needs.Revision, seen.Revision)
		}
	}
	j.remindState()
	j.mu.Lock()
	j.serial, j.facts.Closed, j.rewrite = max(j.serial, state.Journal()), false, true
	j.storeAndUnlock(entry{})
	return j
}

// remindState adds the last write to what the host remembers. Without a live record, that can be a second behind.
func (j *Journal) remindState() {
	seen := j.state.Seen()
	var writes []record.Write
	_ = json.Unmarshal(seen.Writes, &writes) // there may be none
	var last record.Write
	for _, written := range j.writes {
		if written.Write.Era == seen.Era && written.Write.Revision > last.Revision {
			last = written.Write
		}
	}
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
		if err != nil || json.Unmarshal(payload, &e) != nil || e.Format > format {
			return // a torn end was never acknowledged, and anything worse shows in the serial number
		}
		if j.serial = max(j.serial, e.Serial); e.Facts != nil {
			j.facts = *e.Facts
		}
		for _, written := range e.Writes {
			j.writes[name{written.Write.Era, written.Path}] = written
		}
	}
}

// enqueue needs the lock.
func (j *Journal) enqueue(e entry) (written <-chan struct{}) {
	j.serial++
	e.Serial = j.serial
	j.fileWrites += max(len(e.Writes), 1)
	if j.rewrite = j.rewrite || j.stalled || j.fileWrites > 2*len(j.writes)+minRewrite; j.rewrite {
		j.pending = nil
	} else {
		j.pending = append(j.pending, e)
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

// storeAndUnlock returns once the next process either finds the entry or knows that something is missing.
func (j *Journal) storeAndUnlock(e entry) {
	written, serial, stalled := j.enqueue(e), j.serial, j.stalled
	j.mu.Unlock()
	if !stalled {
		patience := time.NewTimer(writePatience)
		defer patience.Stop()
		select {
		case <-written:
		case <-patience.C:
			stalled = true
		}
	}
	j.mu.Lock()
	inFile := j.stored >= serial
	j.stalled = j.stalled || stalled && !inFile && j.writing
	j.mu.Unlock()
	if !inFile {
		j.state.RecordJournal(serial, false)
	}
}

func (j *Journal) write() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.written != nil {
		entries, written, serial, rewrite, durable := j.pending, j.written, j.serial, j.rewrite, j.facts.Closed
		if j.pending, j.written, j.rewrite = nil, nil, false; rewrite {
			entries, j.fileWrites = j.summary(), len(j.writes)
		}
		j.mu.Unlock()
		err := j.store(entries, rewrite, durable)
		j.state.RecordJournal(serial, err == nil)
		j.mu.Lock()
		if j.failure, j.stalled = err, false; err == nil {
			j.stored = serial
		} else {
			j.rewrite = true // the file may end in part of a frame
		}
		close(written)
	}
	j.writing = false
}

// summary puts the serial number last, so that a file which is cut short lacks it.
func (j *Journal) summary() (entries []entry) {
	entries = append(entries, entry{Format: format})
	for writes := range slices.Chunk(slices.Collect(maps.Values(j.writes)), writesPerEntry) {
		entries = append(entries, entry{Writes: writes})
	}
	return append(entries, entry{Serial: j.serial, Facts: new(j.facts)})
}

func (j *Journal) store(entries []entry, replace, durable bool) error {
	var data []byte
	for _, e := range entries {
		payload, _ := json.Marshal(e) // nothing in it can fail
		data = frame.Append(data, payload)
	}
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
	j.facts.Closed, j.rewrite = true, true
	written := j.enqueue(entry{})
	j.mu.Unlock()
	select {
	case <-written:
		return j.Failure()
	case <-time.After(patience):
		return errors.New("the disk is not responding")
	}
}
