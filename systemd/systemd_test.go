package systemd_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/systemd"
)

const watchdogPeriod = 30 * time.Millisecond

// manager stands in for systemd's end of the notification socket.
type manager struct {
	t    *testing.T
	conn net.PacketConn
}

func newManager(t *testing.T, watchdog time.Duration, watchedPID int) manager {
	dir, err := os.MkdirTemp("", "notify") //nolint:usetesting // t.TempDir can be too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	conn, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	t.Setenv("NOTIFY_SOCKET", conn.LocalAddr().String())
	t.Setenv("WATCHDOG_USEC", strconv.FormatInt(watchdog.Microseconds(), 10))
	t.Setenv("WATCHDOG_PID", strconv.Itoa(watchedPID))
	return manager{t, conn}
}

func (m manager) receive(within time.Duration) string {
	message := make([]byte, 4096)
	_ = m.conn.SetReadDeadline(time.Now().Add(within))
	n, _, _ := m.conn.ReadFrom(message)
	return string(message[:max(n, 0)])
}

func (m manager) hears(want string) {
	m.t.Helper()
	if got := m.receive(10 * time.Second); got != want {
		m.t.Fatalf("systemd was told %q, want %q", got, want)
	}
}

func (m manager) hearsNothing() {
	m.t.Helper()
	if got := m.receive(5 * watchdogPeriod); got != "" {
		m.t.Fatalf("systemd was told %q, want nothing", got)
	}
}

// service is one whose loop comes round only when the test sends it a status.
type service struct {
	rounds chan api.Status
	status api.Status
}

func (s *service) Status() api.Status { return s.status }

func (s *service) Ping(ctx context.Context) error {
	select {
	case s.status = <-s.rounds:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func supervise(t *testing.T) (rounds chan<- api.Status, ended <-chan struct{}) {
	s, done := &service{rounds: make(chan api.Status, 1)}, make(chan struct{})
	go func() {
		defer close(done)
		systemd.Supervise(t.Context(), s)
	}()
	t.Cleanup(func() { <-done })
	return s.rounds, done
}

var (
	serving  = api.Status{State: api.Serving, Slots: []api.Slot{{Datacenter: 1, Worker: 2}}}
	refusing = api.Status{State: api.Refusing, Reason: "NOSLOT etcd is out of reach"}
)

func TestReadyWaitsForTheLoopAndNotForASlot(t *testing.T) {
	manager := newManager(t, 0, os.Getpid())
	rounds, _ := supervise(t)
	manager.hearsNothing()
	rounds <- refusing
	manager.hears("READY=1\nSTATUS=" + refusing.Verdict())
}

func TestWatchdogFollowsTheLoopAndStatusFollowsChanges(t *testing.T) {
	manager := newManager(t, watchdogPeriod, os.Getpid())
	rounds, _ := supervise(t)
	rounds <- serving
	manager.hears("READY=1\nWATCHDOG=1\nSTATUS=" + serving.Verdict())
	rounds <- serving
	manager.hears("WATCHDOG=1")
	manager.hearsNothing() // the loop is stuck
	rounds <- refusing
	manager.hears("WATCHDOG=1\nSTATUS=" + refusing.Verdict())
}

func TestAnotherProcessesWatchdogIsNotFed(t *testing.T) {
	manager := newManager(t, watchdogPeriod, os.Getpid()+1)
	rounds, _ := supervise(t)
	rounds <- serving
	manager.hears("READY=1\nSTATUS=" + serving.Verdict())
}

func TestAReasonCannotAddALineToTheMessage(t *testing.T) {
	manager := newManager(t, 0, os.Getpid())
	rounds, _ := supervise(t)
	rounds <- api.Status{State: api.Refusing, Reason: "first\nSTOPPING=1"}
	manager.hears("READY=1\nSTATUS=refusing: first STOPPING=1")
}

func TestStopping(t *testing.T) {
	manager := newManager(t, 0, os.Getpid())
	systemd.Stopping()
	manager.hears("STOPPING=1")
}

func TestOutsideSystemdNothingIsSupervised(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "")
	_, ended := supervise(t)
	select {
	case <-ended:
	case <-time.After(10 * time.Second):
		t.Error("Supervise did not return")
	}
}
