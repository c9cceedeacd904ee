package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"snowflaked/daemon/daemontest"
)

// memberPID returns the daemon's one child.
func (p process) memberPID(t testing.TB) (pid int) {
	daemontest.Eventually(t, "the member's process", func() (err error) {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid))
		var all []byte
		for _, list := range lists {
			text, _ := os.ReadFile(list) // a thread may have ended
			all = append(all, text...)
		}
		pid, err = strconv.Atoi(strings.TrimSpace(string(all)))
		return err
	})
	return pid
}

func TestAMemberThatHangsOrCannotWriteStopsNothingOnItsOwnHost(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	f.startAll()
	f.strict.Store(daemontest.WatchStalls(t))
	leader := f.awaitWhole()
	pid := leader.daemon.memberPID(t)
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	leader.awaitOutput("status", "2 of 3 members are healthy")
	awaitWork(f.hosts...)
	must(t, syscall.Kill(pid, syscall.SIGCONT))

	// Every write of the member then fails, as on a full disk.
	leader = f.awaitWhole()
	must(t, unix.Prlimit(leader.daemon.memberPID(t), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: 1}, nil))
	leader.awaitLog("member of etcd has failed")
	f.awaitWhole()
	f.expectNoGap(leader)
}
