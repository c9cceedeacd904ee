package respd

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/users"
)

// The test takes the loop's place, so that it sees the order of the turns and times nothing.
func TestPipelinesAreCutShortAndQueueBehindOtherClients(t *testing.T) {
	var ran []int64
	commands["WORK"] = &command{name: "WORK", basic: true, run: func(c *conn, _ [][]byte, _ int) {
		ran = append(ran, c.id)
		time.Sleep(queueTime)
	}}
	defer delete(commands, "WORK")
	s, err := New(Config{Core: core.Faulty(errors.New("no etcd here"), "test"), Limits: Limits{Connections: 3, Anonymous: 3, HeldBytes: 1 << 20}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.end()
	send := func(text string) *conn {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err == nil {
			_, err = unix.Write(pair[1], []byte(text))
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(pair[1]) })
		s.admit(&listener{Listener: Listener{Origin: users.Local}}, pair[0], nil)
		return s.conns[pair[0]]
	}
	arrive := func(conns ...*conn) {
		for _, c := range conns {
			c.onEvent(event{readable: true})
		}
		s.runTurns()
	}

	first, second, third := send(strings.Repeat("WORK\n", 3)), send("WORK\nWORK\n"), send("WORK\n")
	second.heavy = true
	arrive(first, second)
	arrive(third)
	for len(s.queue) > 0 {
		s.serveQueue(0)
	}
	if want := []int64{1, 3, 2, 1, 2, 1}; !slices.Equal(ran, want) || !first.heavy {
		t.Errorf("the turns went to %d, want %d", ran, want)
	}
}
