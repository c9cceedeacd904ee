package users

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// maxFileBytes holds thousands of users.
const maxFileBytes = 1 << 20

// File is a users file that can be read again. It is safe for concurrent use.
type File struct {
	Path string
	// Commands is as for Parse.
	Commands []string
	// OperatorPassword, if set, lets the user OperatorName do everything on the Unix sockets, whatever the file says.
	OperatorPassword string

	table atomic.Pointer[Table]
}

// Load reads the file. After an error the earlier users stay in force.
func (f *File) Load() error {
	text, err := ReadSmallFile(f.Path)
	if err != nil {
		return err
	}
	table, err := Parse(string(text), f.Commands)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	if f.OperatorPassword != "" {
		table.byName[OperatorName] = &User{
			name: OperatorName, enabled: true, localOnly: true, passwords: []digest{sha256.Sum256([]byte(f.OperatorPassword))}, patterns: unrestricted.patterns,
		}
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

// ReadSmallFile reads a file of users or certificates. A wrong, huge one must not take the daemon's memory.
func ReadSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxFileBytes>>20)
	}
	return text, err
}
