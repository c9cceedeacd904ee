//go:build !unix

package api

import "io/fs"

// Where there are no Unix owners, the temporary directory is already the user's own.
func isPrivate(fs.FileInfo) bool { return true }
