package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/registry/etcdconn"
)

func (e *examination) checkDaemon(ctx context.Context, daemon *client.Client) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.CallTimeout)
	defer cancel()
	status, err := daemon.Status(ctx)
	if err != nil {
		e.noteMessage("socket", Fail, err.Error())
		return
	}
	e.status = &status
	found, _ := api.FindSocket() // the client has just used it, if it matters
	path := cmp.Or(e.Daemon.Socket, found)
	if e.Daemon.Address != "" {
		e.ok("socket", "%s answers", e.Daemon.Address)
	} else if info, err := os.Stat(path); err != nil {
		e.note("socket", Fail, err.Error(), "restart the daemon")
	} else if mode := info.Mode().Perm(); mode&0o002 != 0 {
		e.note("socket", Warn, fmt.Sprintf("%s has mode %#o, so every local user can change counters", path, mode), "use mode 0660, and add the applications' users to the socket's group")
	} else {
		e.ok("socket", "%s answers, and has mode %#o", path, mode)
	}
	switch status.State {
	case api.Serving:
		e.ok("daemon", "%s", status.Verdict())
	case api.Degraded:
		e.noteMessage("daemon", Warn, status.Verdict())
	default:
		e.noteMessage("daemon", Fail, status.Verdict())
	}
	for _, warning := range status.Warnings {
		e.noteMessage("daemon", Warn, warning)
	}
}

func (e *examination) checkStateDir() {
	const check, lowBytes = "state directory", 64 << 20
	dir, inUse := e.StateDir, e.status != nil && e.status.StateDir != "" && !e.StateDirGiven
	if inUse {
		dir = e.status.StateDir
	}
	existing := dir
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) && !inUse && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	var volume unix.Statfs_t
	if err == nil {
		err = unix.Statfs(existing, &volume)
	}
	switch free := volume.Bavail * uint64(volume.Bsize); {
	case err != nil:
		e.note(check, Warn, fmt.Sprintf("cannot examine %s: %v", dir, err), "run doctor on the daemon's host as root, with the daemon's --state-dir")
	case !inUse && (!info.IsDir() || unix.Access(existing, unix.W_OK) != nil):
		e.note(check, Fail, "this user cannot write to "+dir, "give the daemon's user a writable directory there, or choose another --state-dir")
	case existing == dir && info.Mode().Perm()&0o022 != 0:
		e.note(check, Warn, "other users can change "+dir, "chmod 700 "+dir)
	case free < lowBytes:
		e.note(check, Warn, fmt.Sprintf("only %d MiB are free under %s", free>>20, dir), "free space on that disk")
	case inMemory(&volume):
		e.note(check, Warn, dir+" is in memory, so a reboot loses the last issued time and any standalone counters", "put --state-dir on a local disk")
	default:
		e.ok(check, "%s, with %d MiB free", dir, free>>20)
	}
}
