package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"snowflaked/api/client"
)

// A fresh directory always starts. It takes a compacted log to show what a restart does.
func TestStandaloneStartsEveryTimeOnADirectoryWithHistory(t *testing.T) {
	t.Parallel()
	const history, restarts = 150, 20
	u := newUser(t)
	daemon := u.serve("--standalone")
	counters := client.New(client.Options{Socket: u.socket})
	defer counters.Close()
	for range history {
		_, err := counters.Incr(t.Context(), "orders")
		must(t, err)
	}
	last := u.awaitID()
	for n := 1; n <= restarts; n++ {
		daemon.end([]syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[n%2])
		daemon = u.serve("--standalone")
		id := u.awaitID()
		if id <= last {
			t.Fatalf("restart %d: ID %d follows %d", n, id, last)
		}
		last = id
		u.run("counter incr orders").prints(0, fmt.Sprintln(history+n))
	}
}

// etcd creates its log some time before it records its own membership there.
func TestStandaloneStartsAfterItsFirstStartWasKilled(t *testing.T) {
	t.Parallel()
	for _, delayMs := range []int{0, 0, 1, 2, 4, 8, 30, 250} {
		u := newUser(t)
		state := filepath.Join(u.home, "state")
		first := u.spawn(binary, "serve", "--standalone", "--state-dir", state)
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			if _, err := os.Stat(filepath.Join(state, "etcd/member/wal")); err == nil {
				break
			}
		}
		time.Sleep(time.Duration(delayMs) * time.Millisecond)
		first.end(syscall.SIGKILL)
		second := u.serve("--standalone --state-dir " + state)
		u.run("counter incr orders").prints(0, "1")
		second.end(syscall.SIGTERM)
	}
}
