package respd

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/users"
)

// A WATCH ends with its connection. Some clients reconnect silently and send the rest of the
// transaction, which would then take a counter back. So where a new connection may be such a client's:
//
//  1. Its first transaction fails as a broken watch does, if it would overwrite a counter that it has not watched.
//  2. If its first EXEC has no MULTI, the counter commands that arrive with that EXEC are refused.
//
// On TCP that is every connection, since the earlier one may have led to another daemon.
// On the Unix socket it is those that arrive soon after a watch was lost there.

// reconnectTime is twice Lettuce's longest pause between attempts to reconnect.
const reconnectTime = time.Minute

var errLostMulti = api.Refuse(api.BadRequest, "nothing was applied: this command belongs to a transaction whose MULTI was lost with an earlier connection; start it again")

// lostWatches knows when a watch was last lost on the Unix socket.
type lostWatches struct {
	// file exists while watches may be open, so that the next daemon learns of those that a crash ends.
	// It needs no flush: these clients do not outlive the host.
	file       string
	fileExists bool
	lastLoss   time.Time
}

func (w *lostWatches) inherit() {
	_, err := os.Stat(w.file)
	if w.fileExists = err == nil; !errors.Is(err, fs.ErrNotExist) {
		w.lastLoss = time.Now()
	}
}

func (w *lostWatches) isRecent() bool { return time.Since(w.lastLoss) < reconnectTime }

// handOver is for a server whose connections are all closed.
func (w *lostWatches) handOver() {
	if w.fileExists && !w.isRecent() {
		_ = os.Remove(w.file) // left there, it only makes the next daemon careful
	}
}

func (c *conn) mustRecordWatching() bool {
	return c.listener.Origin == users.Local && !c.server.lostWatches.fileExists
}

// recordWatching creates the file off the loop. The connection's WATCH is then read again.
func (c *conn) recordWatching() {
	s := c.server
	var err error
	c.wait(waiting, func(c *conn) {
		if err != nil {
			c.txn.unrecorded = api.Refuse(api.Storage, "cannot record that a WATCH is open: %v", err)
		} else {
			s.lostWatches.fileExists = true
		}
	})
	s.calls.Go(func() {
		err = os.WriteFile(s.lostWatches.file, nil, 0o600)
		c.wake()
	})
}

// noteLostWatch is for a connection that will take no more requests.
func (c *conn) noteLostWatch() {
	if c.listener.Origin == users.Local && c.isWatching() {
		c.server.lostWatches.lastLoss = time.Now()
	}
}

// guardOverwrites keeps rule 1. It reports whether the transaction would overwrite a name that was not watched.
func (p *script) guardOverwrites() (guarded bool) {
	guard := func(name string) { guarded = p.job.Watches.RequireMissing(name) || guarded }
	for _, op := range p.job.Ops {
		if op.Kind == counter.Set && !op.Flags.Has(counter.IfAbsent) || op.Kind == counter.Delete || op.Kind == counter.Rename {
			guard(op.Key.Name)
		}
		if op.Kind == counter.Rename {
			guard(op.To)
		}
	}
	return guarded
}

// refuseGathered keeps rule 2.
func (c *conn) refuseGathered() {
	c.script.job.Refusal = errLostMulti
	c.conclude()
}
