package daemon_test

import (
	"errors"
	"io"
	"net"
	"testing"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

func TestAStopLetsAWatchFinishAndStartsNoOther(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	watcher, queuer, idle := host.Dial(), host.Dial(), host.Dial()
	converse(t, watcher, "WATCH n => +OK")
	converse(t, queuer, "MULTI => +OK\nINCR other => +QUEUED")
	converse(t, idle, "PING => +PONG")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		host.Stop()
	}()
	defer func() { <-stopped }()
	if _, err := idle.In.ReadByte(); !errors.Is(err, io.EOF) {
		t.Fatalf("an idle connection got %v", err)
	}
	queuer.Send("EXEC\n")
	watcher.Send("GET n\nMULTI\nSET n 5\nEXEC\nWATCH n\n")
	if text, _ := io.ReadAll(watcher.In); string(text) != "$-1\r\n+OK\r\n+QUEUED\r\n*1\r\n+OK\r\n" {
		t.Errorf("the watcher got %q", text)
	}
	if got := daemontest.Show(queuer.Reply()); got != "[:1]" {
		t.Errorf("the open transaction gave %s", got)
	}
}

func TestAWatchThatIsNeverFinishedDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	conn := host.Dial()
	converse(t, conn, "WATCH n => +OK")
	host.Stop()
	if _, err := conn.Write([]byte("MULTI\n")); !errors.As(err, new(*net.OpError)) {
		t.Errorf("after the stop, a write gave %v", err)
	}
}

func TestARefusedEXECAnswersForEachCommand(t *testing.T) {
	t.Parallel()
	link := etcdtest.Start(t, 1).Members[0].Link()
	conn := daemontest.New(t, link.URL()).Start().Dial()
	converse(t, conn, "MULTI => +OK\nINCR n => +QUEUED\nPING => +QUEUED\nGET n => +QUEUED")
	link.Cut()
	defer link.Heal()
	reply := conn.Do("EXEC")
	if len(reply.Items) != 3 {
		t.Fatalf("got %s", daemontest.Show(reply))
	}
	for _, item := range reply.Items {
		if item.Kind != '-' || item.Text != reply.Items[0].Text {
			t.Errorf("got %s", daemontest.Show(reply))
		}
	}
}
