package api

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
		return path, nil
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

// CheckPrivate returns an error if another user could plant a socket in dir.
func CheckPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || !isPrivate(info)) {
		return fmt.Errorf("%s is not a directory private to this user; remove it or name another socket", dir)
	}
	return err
}
