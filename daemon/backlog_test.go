package daemon_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

func TestABacklogIsRefusedUntilItsClientsHangUp(t *testing.T) {
	t.Parallel()
	for request, socket := range map[string]func(*daemontest.Host) string{
		"NEXTRUNS 100000\n": (*daemontest.Host).Socket,
		"GET /v1/ids?n=100000 HTTP/1.1\r\nHost: localhost\r\n\r\n": httpSocket,
	} {
		host := daemontest.New(t)
		var err error
		host.Config.Layout, err = api.ParseLayout("time:41,worker:5,sequence:1", "", "") // a batch takes 50 s
		must(t, err)
		host.Config.Reserve = time.Hour
		host.Start()
		// The probe is a batch, so that it queues behind the others.
		conn := host.Dial()
		probe := func() error { return conn.Do("NEXTRUNS", "1025").Err() }
		var clients []net.Conn
		for range 3 {
			conn, err := net.Dial("unix", socket(host))
			must(t, err)
			_, err = conn.Write([]byte(request))
			must(t, err)
			clients = append(clients, conn)
		}
		daemontest.Eventually(t, "a refusal", func() error {
			if err := probe(); !errors.Is(err, api.Unavailable) || api.AsRefusal(err).RetryAfter() < 30*time.Second {
				return errors.Join(err, errors.New("not refused for long"))
			}
			return nil
		})
		full := time.Now()
		for _, conn := range clients {
			must(t, conn.Close())
		}
		daemontest.Eventually(t, "a batch", probe)
		if took := time.Since(full); took > 30*time.Second {
			t.Errorf("%q: the orders of clients that had gone were served for %s", request, took)
		}
	}
}
