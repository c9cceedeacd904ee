package main_test

import (
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

// A command that waited in silence would be killed after a minute, and so not exit 1.
func TestThawSaysSoWhenEtcdIsAway(t *testing.T) {
	t.Parallel()
	link, u := startEtcd(t).Members[0].Link(), newUser(t)
	u.serve("--lease-ttl 1s --etcd " + link.URL())
	u.run("freeze").prints(0)
	link.Cut()
	var commands sync.WaitGroup
	for _, args := range []string{"thaw", "thaw --skip 5", "thaw --skip 5 --etcd " + link.URL()} {
		commands.Go(func() { u.run(args).complains(1, link.URL()) })
	}
	commands.Wait()
}

func TestDaemonThatWasPausedWithAWriteInFlightAnswersIt(t *testing.T) {
	t.Parallel()
	const longerThanAnyTimeout = 6 * time.Second
	etcd, u := startEtcd(t), newUser(t)
	link := etcd.Members[0].Link()
	daemon := u.serve("--lease-ttl 2s --no-backup --etcd " + link.URL())
	conn := daemontest.Dial(t, u.socket)
	u.run("counter incr orders").prints(0, "1\n")
	link.CutRepliesAt(`{"value":2}`)
	conn.Send("INCR orders\r\n")
	u.awaitOutput("export --etcd "+etcd.URLs()[0], `"name":"orders","value":"2"`)
	etcdtest.Suspend(t, daemon.Process)
	time.Sleep(longerThanAnyTimeout)
	must(t, daemon.Process.Signal(syscall.SIGCONT))
	time.Sleep(100 * time.Millisecond) // its timers come before the answer
	link.Heal()
	if got := daemontest.Show(conn.Reply()); got != ":2" {
		t.Errorf("INCR gives %s", got)
	}
}

func TestOperatorsAreToldWhenNoBackupHasTheirChange(t *testing.T) {
	t.Parallel()
	url := startEtcd(t).URLs()[0]
	direct := newUser(t).with("SNOWFLAKED_ETCD=" + url).typing(`{"type":"counter","name":"orders","value":5}`)
	expectWarnings := func(want bool, commands ...string) {
		for _, args := range commands {
			if result := direct.run(args).prints(0); strings.Contains(result.stderr, "no host's backup has confirmed") != want {
				t.Errorf("%s complains of %q", args, result.stderr)
			}
		}
	}
	newUser(t).serve("--lease-ttl 1s --datacenter 0 --no-backup --etcd " + url)
	expectWarnings(true, "hold --datacenter 1", "import", "freeze")
	direct.run("doctor").prints(1, "warn  backups") // it finds no daemon of this user's
	direct.run("thaw").prints(0)

	newUser(t).serve("--lease-ttl 10s --datacenter 0 --etcd " + url)
	direct.awaitOutput("slots", "the newest is")
	direct = direct.typing(`{"type":"counter","name":"orders","value":6}`)
	expectWarnings(false, "hold --datacenter 2", "import", "freeze")
}
