package statedir

import (
	"fmt"
	"io"
	"os"
)

// Unlocked is the path of a state directory whose lock is held elsewhere, as by the parent process.
type Unlocked string

// Path returns it as text.
func (u Unlocked) Path() string { return string(u) }

// Identify returns a text that tells a file or a folder from its copies. It is empty if there is none.
func (Unlocked) Identify(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	id, _ := identify(file) // an open file has one
	return fmt.Sprint(id.Inode, " ", id.BirthNs)
}

// Replace replaces a file of the directory, atomically and durably.
func (u Unlocked) Replace(name string, write func(io.Writer) error) error {
	root, err := os.OpenRoot(u.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	file := dirFile{dir: &Dir{root: root, dir: dir}, name: name}
	err = file.Replace(true, write)
	_ = file.open.Close() // it has been flushed, or is nil
	return err
}
