// Package daemontest runs real daemons inside a test's process, with a clock and a disk that the test steers.
package daemontest

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/clockguard"
	"snowflaked/daemon"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
)

// patience is generous, because it only ends a test that has already failed.
const patience = time.Minute

// Host is a state directory, a socket and a clock, on which a daemon can be started again and again.
type Host struct {
	t testing.TB
	// Config may be changed while the daemon is stopped.
	Config daemon.Config
	Clock  *Clock
	Disk   *Disk
	Log    *Log

	stop    context.CancelFunc
	done    chan error
	running *daemon.Daemon
}

// New prepares a host that is standalone, or that joins the etcd at the given URLs.
func New(t testing.TB, etcdURLs ...string) *Host {
	t.Helper()
	dir := ShortTempDir(t)
	h := &Host{t: t, Clock: &Clock{base: clockguard.SystemClock()}, Disk: &Disk{}, Log: &Log{}}
	h.Config = daemon.Config{
		Settings:   daemon.Settings{Slots: 1, LeaseTTL: 2 * time.Second},
		EtcdPrefix: registry.DefaultPrefix, QuotaBytes: etcdconn.DefaultQuotaBytes, MaxClockWait: daemon.DefaultMaxClockWait,
		StateDir: filepath.Join(dir, "state"), MemoryDir: dir, Sockets: daemon.SocketConfig{IDs: filepath.Join(dir, "ids.sock")},
		Version: "test", Log: hclog.New(&hclog.LoggerOptions{Output: h.Log}), Clock: h.Clock, WrapDisk: h.Disk.wrap,
	}
	if len(etcdURLs) > 0 {
		h.Config.Etcd = etcdtest.Backend(t, etcdURLs...)
	}
	t.Cleanup(func() {
		if h.Disk.Mend(); h.stop != nil {
			h.Kill()
		}
		if t.Failed() {
			t.Logf("log of the daemon in %s:\n%s", dir, h.Log)
		}
	})
	return h
}

// ShortTempDir is t.TempDir with a path short enough for a socket.
func ShortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sf") //nolint:usetesting // t.TempDir holds the test's whole name
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Socket is the path of the ID socket.
func (h *Host) Socket() string { return h.Config.Sockets.IDs }

// Launch starts the daemon. When it returns nil the socket accepts connections.
func (h *Host) Launch() error {
	d, err := daemon.Open(h.Config)
	if err != nil {
		return err
	}
	var ctx context.Context
	ctx, h.stop = context.WithCancel(context.Background())
	done := make(chan error, 1)
	h.running, h.done = d, done
	go func() { done <- d.Run(ctx) }()
	return nil
}

// Start launches the daemon and waits until it issues IDs and has tried etcd once.
func (h *Host) Start() *Host {
	h.t.Helper()
	if err := h.Launch(); err != nil {
		h.t.Fatal(err)
	}
	h.AwaitID()
	Eventually(h.t, "a first answer from etcd", func() error {
		reason := h.running.Status().Reason
		if strings.HasPrefix(reason, health.AwaitingEtcd{}.String()) || strings.Contains(reason, "embedded etcd") {
			return errors.New(reason)
		}
		return nil
	})
	return h
}

// Wait returns the error with which the daemon ends.
func (h *Host) Wait() error {
	h.t.Helper()
	select {
	case err := <-h.done:
		h.stop()
		h.stop = nil
		return err
	case <-time.After(patience):
		h.t.Fatal("the daemon did not end")
		return nil
	}
}

// Stop stops the daemon cleanly.
func (h *Host) Stop() {
	h.t.Helper()
	h.stop()
	if err := h.Wait(); err != nil {
		h.t.Errorf("the daemon ended with: %v", err)
	}
}

// Kill leaves the state, the live record and the slots as SIGKILL would. From this moment the daemon can
// write neither to the disk nor to memory, and one that cannot store a release does not send it.
func (h *Host) Kill() {
	h.t.Helper()
	h.Disk.current.kill()
	h.stop()
	_ = h.Wait() // how a killed daemon ends does not matter
}

// LoseMemory empties the memory-backed storage of a stopped daemon, as the restart of a container does.
func (h *Host) LoseMemory() { h.Config.MemoryDir = ShortTempDir(h.t) }

// Reboot makes the next daemon see another boot.
func (h *Host) Reboot() {
	h.LoseMemory()
	h.Disk.reboots.Add(1)
}

// Client returns a Go client that makes one attempt at each call.
func (h *Host) Client() *client.Client {
	c := client.New(client.Options{Socket: h.Socket(), Patience: -1, Timeout: time.Minute})
	h.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Next asks once for an ID, on a new connection.
func (h *Host) Next() (api.ID, error) {
	c := client.New(client.Options{Socket: h.Socket(), Patience: -1, Timeout: time.Minute})
	defer c.Close()
	return c.Next(context.Background())
}

// AwaitID asks until it gets an ID.
func (h *Host) AwaitID() (id api.ID) {
	h.t.Helper()
	Eventually(h.t, "an ID", func() (err error) {
		id, err = h.Next()
		return err
	})
	return id
}

// AwaitRefusal asks for IDs until it is refused with the code, and returns the message.
func (h *Host) AwaitRefusal(code api.Code) (message string) {
	h.t.Helper()
	Eventually(h.t, string(code), func() error {
		_, err := h.Next()
		if !errors.Is(err, code) {
			return cmp.Or(err, errors.New("still issuing"))
		}
		message = err.Error()
		return nil
	})
	return message
}

// Status asks the daemon for its status.
func (h *Host) Status() api.Status {
	h.t.Helper()
	c := client.New(client.Options{Socket: h.Socket(), Patience: -1, Timeout: time.Minute})
	defer c.Close()
	status, err := c.Status(context.Background())
	if err != nil {
		h.t.Fatal(err)
	}
	return status
}

// AwaitState waits until the daemon reports the state.
func (h *Host) AwaitState(state api.State) (status api.Status) {
	h.t.Helper()
	Eventually(h.t, string(state), func() error {
		if status = h.Status(); status.State != state {
			return errors.New(status.Verdict())
		}
		return nil
	})
	return status
}

// Eventually calls probe until it returns nil.
func Eventually(t testing.TB, what string, probe func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := probe(); err != nil; err = probe() {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: %v", what, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
