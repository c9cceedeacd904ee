package main_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
)

// binary is the real program, built as a user would build it.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "snowflaked-test")
	if err == nil {
		binary = filepath.Join(dir, "snowflaked")
		build := exec.Command("go", "build", "-o", binary, ".")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build snowflaked:", err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	// These tests mostly wait for daemons. A -parallel on the command line still wins.
	_ = flag.Set("test.parallel", fmt.Sprint(max(4, runtime.GOMAXPROCS(0))))
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// user is somebody with a home directory of their own, and so a socket and a state directory.
type user struct {
	t      testing.TB
	home   string
	socket string
	env    []string
	stdin  string
}

func newUser(t testing.TB) *user {
	t.Helper()
	home := daemontest.ShortTempDir(t)
	u := &user{t: t, home: home, socket: filepath.Join(home, "snowflaked", "ids.sock"), env: []string{"HOME=" + home, "TMPDIR=" + home, "XDG_RUNTIME_DIR=" + home}}
	if _, err := os.Stat(api.SystemSocket); err == nil {
		u.env = append(u.env, "SNOWFLAKED_SOCKET="+u.socket) // clients would prefer this machine's own service
	}
	return u
}

func (u *user) with(variables ...string) *user {
	other := *u
	other.env = append(variables, u.env...)
	return &other
}

func (u *user) typing(text string) *user {
	other := *u
	other.stdin = text
	return &other
}

type outcome struct {
	t              testing.TB
	args           string
	code           int
	stdout, stderr string
}

// run takes its arguments as one line, in which ~ is the home directory.
func (u *user) run(args string, more ...string) outcome {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, binary, append(strings.Fields(strings.ReplaceAll(args, "~", u.home)), more...)...)
	var stdout, stderr bytes.Buffer
	command.Env, command.Stdin, command.Stdout, command.Stderr = u.env, strings.NewReader(u.stdin), &stdout, &stderr
	_ = command.Run() // the exit code says it all
	return outcome{u.t, args, command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// prints expects an exit code and some texts on standard output.
func (o outcome) prints(code int, texts ...string) outcome {
	o.t.Helper()
	return o.expect(code, o.stdout, texts)
}

// complains expects an exit code and some texts on standard error.
func (o outcome) complains(code int, texts ...string) {
	o.t.Helper()
	o.expect(code, o.stderr, texts)
}

func (o outcome) expect(code int, stream string, texts []string) outcome {
	o.t.Helper()
	ok := o.code == code
	for _, text := range texts {
		ok = ok && strings.Contains(stream, text)
	}
	if !ok {
		o.t.Errorf("snowflaked %s: want exit %d with %q, got exit %d\nstdout: %.1500s\nstderr: %.1500s", o.args, code, texts, o.code, o.stdout, o.stderr)
	}
	return o
}

type process struct {
	*exec.Cmd
	log *daemontest.Log
}

func (u *user) spawn(program string, args ...string) process {
	u.t.Helper()
	p := process{exec.Command(program, args...), &daemontest.Log{}}
	p.Env, p.Stderr = u.env, p.log
	must(u.t, p.Start())
	u.t.Cleanup(func() {
		if p.end(syscall.SIGKILL); u.t.Failed() {
			u.t.Logf("log of %s:\n%s", program, p.log)
		}
	})
	return p
}

// serve starts a daemon and waits for its first ID.
func (u *user) serve(args string) process {
	u.t.Helper()
	p := u.spawn(binary, strings.Fields("serve "+args)...)
	u.awaitID()
	return p
}

func (u *user) awaitID() api.ID {
	u.t.Helper()
	c := client.New(client.Options{Socket: u.socket, Patience: time.Minute})
	defer c.Close()
	id, err := c.Next(context.Background())
	must(u.t, err)
	return id
}

// end sends a signal and returns the exit code.
func (p process) end(signal syscall.Signal) int {
	_, _ = p.Process.Signal(signal), p.Wait() // it may have ended already
	return p.ProcessState.ExitCode()
}
