package statedir

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
)

// File is a file of the state directory beside the state file. It is for one goroutine at a time.
type File interface {
	// Open fails with fs.ErrNotExist if there is none.
	Open() (io.ReadCloser, error)
	// Replace makes what write gives it the whole file, atomically. If write fails, nothing changes.
	// Unless it is durable, it survives the end of the process but not a power cut.
	Replace(durable bool, write func(io.Writer) error) error
	// Append adds to a file that this process has replaced. After an error some of the data may be there.
	Append(durable bool, data []byte) error
	Remove() error
}

// File implements Disk.
func (d *Dir) File(name string) File { return &dirFile{dir: d, name: name} }

type dirFile struct {
	dir  *Dir
	name string
	open *os.File // since the last Replace
}

func (f *dirFile) Open() (io.ReadCloser, error) { return f.dir.root.Open(f.name) }

func (f *dirFile) Replace(durable bool, write func(io.Writer) error) error {
	root, newName := f.dir.root, f.name+".new"
	file, err := root.OpenFile(newName, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(file, 64<<10)
	if err = errors.Join(f.dir.giveToOwner(file), write(buffer)); err == nil {
		err = buffer.Flush()
	}
	if err == nil && durable {
		err = file.Sync()
	}
	if err == nil {
		err = root.Rename(newName, f.name)
	}
	if err != nil {
		_, _ = file.Close(), root.Remove(newName)
		return err
	}
	_ = f.open.Close() // nil at first, which is harmless
	if f.open = file; durable {
		return f.dir.dir.Sync()
	}
	return nil
}

func (f *dirFile) Append(durable bool, data []byte) error {
	_, err := f.open.Write(data)
	if err == nil && durable {
		err = f.open.Sync()
	}
	return err
}

func (f *dirFile) Remove() error {
	_ = f.open.Close() // nil if it was never replaced, which is harmless
	f.open = nil
	if err := f.dir.root.Remove(f.name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
