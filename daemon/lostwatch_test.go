package daemon_test

import (
	"os"
	"path/filepath"
	"testing"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

const anybody = "user default on nopass ~* +@all\nuser app on >secret ~* +@all"

func loggedInOnTCP(t *testing.T, host *daemontest.Host) *daemontest.Conn {
	t.Helper()
	conn := daemontest.DialTCP(t, host.Log.TCPAddress(t), nil)
	converse(t, conn, "AUTH app secret => +OK")
	return conn
}

// resumeTransactions goes on with compare-and-sets of 5 to 6 on new connections, after the counter has reached 15.
func resumeTransactions(t *testing.T, reconnect func() *daemontest.Conn) {
	t.Helper()
	other := reconnect()
	for _, rest := range []struct{ text, lastReply string }{
		{"MULTI\nSET n 6\nEXEC\n", "nil"},
		{"GET n\nMULTI\nGETSET n 6\nEXEC\n", "nil"},
		{"MULTI\nDEL n\nINCRBY n 6\nEXEC\n", "nil"},
		{"MULTI\nINCRBY spare 6\nRENAME spare n\nEXEC\n", "nil"},
		{"WATCH spare\nMULTI\nSET n 6\nEXEC\n", "nil"},
		{"SET n 6\nEXEC\n", "-ERR EXEC without MULTI"},
	} {
		converse(t, other, "SET n 15 => +OK")
		conn, last := reconnect(), ""
		conn.Send(rest.text + "ECHO end\n")
		for reply := conn.Reply(); reply.Text != "end"; reply = conn.Reply() {
			last = daemontest.Show(reply)
		}
		if count := daemontest.Show(other.Do("INCR", "n")); count != ":16" || last != rest.lastReply {
			t.Errorf("%q got %s, and counted 15, then %s", rest.text, last, count)
		}
		converse(t, conn, "WATCH n => +OK\nMULTI => +OK\nSET n 17 => +QUEUED\nEXEC => [+OK]")
	}
}

func TestALostWatchTakesNoCounterBack(t *testing.T) {
	t.Parallel()
	t.Run("closed by the daemon", func(t *testing.T) {
		t.Parallel()
		host := daemontest.New(t).Start()
		converse(t, host.Dial(), "WATCH n => +OK\nECHO \"open => -ERR Protocol error...")
		resumeTransactions(t, host.Dial)
	})
	t.Run("restart", func(t *testing.T) {
		t.Parallel()
		host := daemontest.New(t).Start()
		converse(t, host.Dial(), "WATCH n => +OK")
		host.Stop()
		resumeTransactions(t, host.Start().Dial)
	})
	t.Run("another daemon", func(t *testing.T) {
		t.Parallel()
		url := etcdtest.Start(t, 1).Members[0].Link().URL()
		first, second := withUsers(t, anybody, url).Start(), withUsers(t, anybody, url).Start()
		watcher := loggedInOnTCP(t, first)
		converse(t, watcher, "WATCH n => +OK")
		resumeTransactions(t, func() *daemontest.Conn { return loggedInOnTCP(t, second) })
		converse(t, watcher, "UNWATCH => +OK")
	})
}

func TestTransactionsThatCannotHaveLostAWatchGoThrough(t *testing.T) {
	t.Parallel()
	host := withUsers(t, anybody).Start()
	const overwrite = "MULTI => +OK\nSET n 1 => +QUEUED\nEXEC => [+OK]"
	converse(t, loggedInOnTCP(t, host), overwrite) // n does not exist yet
	converse(t, loggedInOnTCP(t, host), "UNWATCH => +OK\n"+overwrite)
	converse(t, loggedInOnTCP(t, host), `
		MULTI => +OK
		SET n 0 NX => +QUEUED
		INCR n => +QUEUED
		EXPIRE n 1000 => +QUEUED
		EXEC => [nil :2 :1]
		`+overwrite)
	converse(t, host.Dial(), "WATCH n => +OK\n"+overwrite)
	converse(t, host.Dial(), overwrite)
	host.Stop()
	converse(t, host.Start().Dial(), overwrite)
}

func TestAWatchThatCannotBeRecordedIsRefused(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	conn, obstacle := host.Dial(), filepath.Join(host.Config.StateDir, "watching")
	must(t, os.Mkdir(obstacle, 0o700))
	converse(t, conn, "WATCH n => -STORAGE...\nMULTI => +OK\nSET n 1 => +QUEUED\nEXEC => nil")
	must(t, os.Remove(obstacle))
	converse(t, conn, "WATCH n => +OK\nUNWATCH => +OK")
}
