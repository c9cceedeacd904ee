package users

import (
	"fmt"
	"os"
	"sync/atomic"
)

// File is a users file that can be read again. It is safe for concurrent use.
type File struct {
	path     string
	commands []string
	table    atomic.Pointer[Table]
}

// Open reads a users file. commands is as for Parse.
func Open(path string, commands []string) (*File, error) {
	f := &File{path: path, commands: commands}
	if err := f.Reload(); err != nil {
		return nil, err
	}
	return f, nil
}

// Reload reads the file again. After an error the earlier users stay in force.
func (f *File) Reload() error {
	text, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	table, err := Parse(string(text), f.commands)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	f.table.Store(table)
	return nil
}

// Table returns the users in force. A nil File has a nil Table.
func (f *File) Table() *Table {
	if f == nil {
		return nil
	}
	return f.table.Load()
}
