package main_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"snowflaked/daemon/daemontest"
)

func (p process) peakMB(t testing.TB) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	must(t, err)
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	must(t, err)
	return kilobytes / 1024
}

func TestTenThousandClientsWorkAndCannotBloatTheDaemon(t *testing.T) {
	var files unix.Rlimit
	if must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files)); files.Cur < 12_000 {
		t.Skip("needs 12,000 file descriptors; raise ulimit -Hn")
	}
	u := newUser(t)
	running := u.serve("--standalone --slots 8")
	conns := make([]*daemontest.Conn, 10_000)
	for n := range conns {
		if conns[n] = daemontest.Dial(t, u.socket); conns[n].Do("PING").Text != "PONG" {
			t.Fatalf("connection %d is not served", n)
		}
	}
	// Nine thousand of them misbehave, in every way that makes the daemon hold something.
	hoards := []string{
		strings.Repeat("INFO\n", 3000),
		"*2\r\n$4\r\nECHO\r\n$65000\r\n" + strings.Repeat("x", 64_000),
		"MULTI\n" + strings.Repeat("SET "+strings.Repeat("k", 500)+" 1\n", 100),
	}
	for n, conn := range conns[1000:] {
		hoard := hoards[1+n%2]
		if n%10 == 0 {
			hoard = hoards[0]
		} else if n%50 == 1 {
			hoard = strings.Repeat("NEXTID 100000\n", 200)
		}
		_, _ = conn.Write([]byte(hoard)) // it may have been shed already
	}
	for n, conn := range conns[:1000] {
		if reply := conn.Do("NEXTID"); reply.Kind != '$' {
			t.Fatalf("well-behaved connection %d got %s", n, daemontest.Show(reply))
		}
	}
	if peak := running.peakMB(t); peak > 200 || strings.Count(running.log.String(), "turning clients away") == 0 {
		t.Errorf("the daemon grew to %.0f MB, or shed nobody", peak)
	}
}

func TestThousandsOfDeepCounterPipelinesStayWithinMemory(t *testing.T) {
	u := newUser(t)
	running := u.serve("--standalone")
	conns := make([]*daemontest.Conn, 900)
	for n := range conns {
		conns[n] = daemontest.Dial(t, u.socket)
	}
	for _, conn := range conns {
		conn.Send(strings.Repeat("INCR a\n", 1024))
	}
	var highest int64
	for _, conn := range conns {
		for range 1024 {
			highest = max(highest, conn.Reply().Int)
		}
	}
	if peak := running.peakMB(t); peak > 200 || highest != 900*1024 {
		t.Errorf("counted to %d in %.0f MB", highest, peak)
	}
}

func TestBadInputEndsOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	running := u.serve("--standalone")
	for _, input := range []string{"*1\r\n$-2\r\n", "*1\r\n$9223372036854775807\r\n", "*99999999999\r\n", strings.Repeat("A", 8<<20), "GET \"[ERROR] forged\n"} {
		conn := daemontest.Dial(t, u.socket)
		_, _ = conn.Write([]byte("PING\n" + input)) // the daemon hangs up part way through a long one
		if first, second := conn.Reply(), conn.Reply(); first.Text != "PONG" || !strings.HasPrefix(second.Text, "ERR Protocol error") {
			t.Errorf("%.30q: %s, %s", input, daemontest.Show(first), daemontest.Show(second))
		}
		if _, err := conn.In.ReadByte(); !errors.Is(err, io.EOF) && !errors.Is(err, unix.ECONNRESET) {
			t.Errorf("%.30q: then %v", input, err)
		}
	}
	conn := daemontest.Dial(t, u.socket)
	conn.Send("MULTI\n" + strings.Repeat("PING\n", 10_001) + "EXEC\n")
	for range 10_001 {
		conn.Reply()
	}
	if last, result := conn.Reply(), conn.Reply(); !strings.Contains(last.Text, "limited to 10000 commands") || !strings.HasPrefix(result.Text, "EXECABORT") {
		t.Errorf("got %s, %.100s", daemontest.Show(last), daemontest.Show(result))
	}
	if u.awaitID(); strings.Contains(running.log.String(), "forged") {
		t.Error("a client's text reached the log")
	}
}

func TestTheConnectionLimitsFitTheLimitOnFiles(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.spawn("/bin/sh", "-c", `ulimit -n 120 && exec "$0" serve --standalone`, binary)
	u.awaitID()
	first := daemontest.Dial(t, u.socket)
	for range 120 {
		daemontest.Dial(t, u.socket)
		daemontest.Dial(t, filepath.Join(filepath.Dir(u.socket), "http.sock"))
	}
	if reply := daemontest.Dial(t, u.socket).Reply(); !strings.HasPrefix(reply.Text, "ERR max number of clients") {
		t.Errorf("got %s", daemontest.Show(reply))
	}
	late := daemontest.Dial(t, filepath.Join(filepath.Dir(u.socket), "http.sock"))
	late.Send("GET /v1/id HTTP/1.0\r\n\r\n")
	response, err := http.ReadResponse(late.In, nil)
	must(t, err)
	defer response.Body.Close()
	if reply := first.Do("INCR", "n"); reply.Int != 1 || response.StatusCode != http.StatusOK {
		t.Errorf("an early client got %s, and a late HTTP one %s", daemontest.Show(reply), response.Status)
	}
}

func TestRunningOutOfDescriptorsPasses(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	running := u.serve("--standalone")
	early := daemontest.Dial(t, u.socket)
	early.Do("PING")
	var normal unix.Rlimit
	must(t, unix.Prlimit(running.Process.Pid, unix.RLIMIT_NOFILE, nil, &normal))
	must(t, unix.Prlimit(running.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: normal.Max}, nil))
	late := daemontest.Dial(t, u.socket)
	daemontest.Eventually(t, "a complaint", func() error {
		if reply := early.Do("NEXTID"); reply.Kind != '$' {
			t.Fatalf("got %s", daemontest.Show(reply))
		} else if !strings.Contains(running.log.String(), "too many open files") {
			return errors.New("none yet")
		}
		return nil
	})
	must(t, unix.Prlimit(running.Process.Pid, unix.RLIMIT_NOFILE, &normal, nil))
	if reply := late.Do("NEXTID"); reply.Kind != '$' {
		t.Errorf("got %s", daemontest.Show(reply))
	}
}
