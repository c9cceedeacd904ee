package main_test

import (
	"syscall"
	"testing"

	"snowflaked/daemon/daemontest"
)

func TestAWatchLostInACrashTakesNoCounterBack(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	daemon := u.serve("--standalone")
	expectReply(t, daemontest.Dial(t, u.socket), "WATCH orders", "+OK")
	daemon.end(syscall.SIGKILL)
	u.serve("--standalone")
	u.run("counter incr orders 15").prints(0, "15")
	reconnected := daemontest.Dial(t, u.socket)
	expectReply(t, reconnected, "MULTI", "+OK")
	expectReply(t, reconnected, "SET orders 6", "+QUEUED")
	expectReply(t, reconnected, "EXEC", "nil")
	u.run("counter incr orders").prints(0, "16")
}
