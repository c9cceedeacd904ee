package api

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// SystemSocket is where the system service listens.
const SystemSocket = "/run/snowflaked/ids.sock"

// UserSocket is where a daemon started by hand listens.
func UserSocket() string {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return filepath.Join(dir, "snowflaked", "ids.sock")
	}
	return tempSocket()
}

func tempSocket() string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("snowflaked-%d", os.Getuid()), "ids.sock")
}

// FindSocket returns $SNOWFLAKED_SOCKET, or else the first socket that exists of the system's and
// the user's. The system's comes first because a private daemon's IDs can collide with a cluster's.
func FindSocket() (string, error) {
	if path := os.Getenv("SNOWFLAKED_SOCKET"); path != "" {
		return path, CheckSocketPath(path)
	}
	if _, err := os.Stat(SystemSocket); !errors.Is(err, fs.ErrNotExist) {
		return SystemSocket, nil
	}
	for _, path := range []string{UserSocket(), tempSocket()} {
		if _, err := os.Stat(path); err == nil {
			return path, CheckPrivate(filepath.Dir(path))
		}
	}
	return "", fmt.Errorf("no socket at %s or %s: %w", SystemSocket, UserSocket(), fs.ErrNotExist)
}

var networkAddress = regexp.MustCompile(`^\s*((tcp|rediss?)://.*|[^/]*:[0-9]+\s*)$`)

// CheckSocketPath refuses a host:port that was given where a Unix socket's path belongs.
func CheckSocketPath(path string) error {
	if networkAddress.MatchString(path) {
		return Refuse(BadRequest, "a socket is a file's path, not a network address; for TCP, start the daemon with --listen and give the client an Address")
	}
	return nil
}

// CheckPrivate returns an error if another user could plant a socket in dir.
func CheckPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || !isPrivate(info)) {
		return fmt.Errorf("%s is not a directory private to this user; remove it or name another socket", dir)
	}
	return err
}
