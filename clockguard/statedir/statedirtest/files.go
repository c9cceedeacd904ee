package statedirtest

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"snowflaked/clockguard/statedir"
)

// Files is the files beside the state file. Its methods are safe for concurrent use, and its zero value has none.
type Files struct {
	shared *files
}

type files struct {
	mu sync.Mutex
	// No slice in these is changed in place.
	data, durable map[string][]byte
	failure       error
}

func (f *Files) with(use func(*files)) {
	if f.shared == nil {
		f.shared = &files{data: map[string][]byte{}, durable: map[string][]byte{}}
	}
	f.shared.mu.Lock()
	defer f.shared.mu.Unlock()
	use(f.shared)
}

// Get returns a file's content, or nil if there is none.
func (f *Files) Get(name string) (data []byte) {
	f.with(func(all *files) { data = all.data[name] })
	return data
}

// Set replaces a file's content durably, or with nil removes the file.
func (f *Files) Set(name string, data []byte) {
	f.with(func(all *files) { all.data[name], all.durable[name] = data, data })
}

// Clone returns a copy that shares nothing.
func (f *Files) Clone() (copied Files) {
	f.with(func(all *files) { copied.shared = &files{data: maps.Clone(all.data), durable: maps.Clone(all.data)} })
	return copied
}

// Fail makes every write fail with err, or with nil work again. A failing Append leaves half of its data.
func (f *Files) Fail(err error) { f.with(func(all *files) { all.failure = err }) }

// cutPower loses what was not written durably.
func (f *Files) cutPower() { f.with(func(all *files) { all.data = maps.Clone(all.durable) }) }

// File implements statedir.Disk.
func (d *Disk) File(name string) statedir.File {
	d.Files.with(func(*files) {})
	return otherFile{&Files{d.Files.shared}, name}
}

type otherFile struct {
	files *Files
	name  string
}

func (f otherFile) Open() (io.ReadCloser, error) {
	if data := f.files.Get(f.name); data != nil {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	return nil, fs.ErrNotExist
}

func (f otherFile) Replace(durable bool, write func(io.Writer) error) (err error) {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	f.files.with(func(all *files) {
		if err = all.failure; err == nil {
			all.store(f.name, content.Bytes(), durable)
		}
	})
	return err
}

func (f otherFile) Append(durable bool, data []byte) (err error) {
	f.files.with(func(all *files) {
		if err = all.failure; err != nil {
			data = data[:len(data)/2]
		}
		all.store(f.name, slices.Concat(all.data[f.name], data), durable)
	})
	return err
}

func (all *files) store(name string, data []byte, durable bool) {
	if all.data[name] = data; durable {
		all.durable[name] = data
	}
}

func (f otherFile) Remove() error {
	f.files.Set(f.name, nil)
	return nil
}
