package main_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// onTerminal runs a command with a terminal for its standard error, and returns what the terminal showed.
func (u *user) onTerminal(stdin io.Reader, stdout io.Writer, args ...string) string {
	u.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(u.t, err)
	defer screen.Close()
	must(u.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(u.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	must(u.t, err)

	command := exec.CommandContext(u.t.Context(), binary, args...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = u.env, stdin, stdout, terminal
	must(u.t, command.Start())
	must(u.t, terminal.Close())
	shown, _ := io.ReadAll(screen) // the end of a terminal reads as an error
	must(u.t, command.Wait())
	return string(shown)
}

// slowPipe makes a command last long enough to show its progress.
type slowPipe struct {
	in  *strings.Reader
	out strings.Builder
}

const slowPipePause = 50 * time.Millisecond

func (p *slowPipe) Read(data []byte) (int, error) {
	time.Sleep(slowPipePause)
	return p.in.Read(data)
}

func (p *slowPipe) Write(data []byte) (int, error) {
	time.Sleep(slowPipePause)
	return p.out.Write(data)
}

func TestImportAndExportShowProgressOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve("--standalone")
	var file strings.Builder
	for n := range 10_000 {
		fmt.Fprintf(&file, `{"type":"counter","name":"c%04d","value":"1"}`+"\n", n)
	}
	pipe := &slowPipe{in: strings.NewReader(file.String())}
	for _, command := range []string{"import", "export"} {
		shown := u.onTerminal(pipe, pipe, command)
		if !regexp.MustCompile(`^(\r\x1b\[K` + command + `ed \d+ lines)+\r\x1b\[K$`).MatchString(shown) {
			t.Errorf("%s showed %q", command, shown)
		}
		if piped := u.typing(file.String()).run(command).prints(0); piped.stderr != "" {
			t.Errorf("with no terminal, %s said %q", command, piped.stderr)
		}
	}
	if !strings.Contains(pipe.out.String(), file.String()) {
		t.Error("the export lacks what was imported")
	}
}
