package main_test

import (
	"fmt"
	"syscall"
	"testing"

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
