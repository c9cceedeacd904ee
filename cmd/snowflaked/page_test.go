package main_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// procedure is the commands under one heading of the manual. A test must go through them all, in order.
type procedure struct {
	t         *testing.T
	lines     []string
	variables map[string]string
	// environment is for the other programs that the commands run.
	environment []string
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)\n```")
	// shellCommand is a line, with its here-document if it has one.
	shellCommand = regexp.MustCompile(`.*<<END\n(?s:.*?)\nEND|.+`)
)

func readProcedure(t *testing.T, heading string) *procedure {
	t.Helper()
	return readSection(t, "docs/operations.md", heading)
}

func readSection(t *testing.T, page, heading string) *procedure {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	p := &procedure{t: t, variables: map[string]string{}}
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		p.lines = append(p.lines, shellCommand.FindAllString(block[1], -1)...)
	}
	t.Cleanup(func() {
		if len(p.lines) > 0 && !t.Failed() {
			t.Errorf("the test leaves out these commands of %q: %q", heading, p.lines)
		}
	})
	return p
}

// take returns the next line, which must have the text.
func (p *procedure) take(text string) string {
	p.t.Helper()
	if len(p.lines) == 0 || !strings.Contains(p.lines[0], text) {
		p.t.Fatalf("the test expects a command with %q, but the page goes on with %q", text, p.lines)
	}
	line, _, _ := strings.Cut(p.lines[0], " #")
	p.lines = p.lines[1:]
	return strings.TrimSpace(line)
}

// run gives the next line to a shell in the host's home directory.
func (p *procedure) run(h *loadedHost, text string) outcome {
	p.t.Helper()
	line := p.take(text)
	ctx, cancel := context.WithTimeout(p.t.Context(), 2*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	shell := exec.CommandContext(ctx, "sh", "-c", `PATH="$0:$PATH"; `+line, filepath.Dir(binary))
	shell.Dir, shell.Stdout, shell.Stderr, shell.WaitDelay = h.home, &stdout, &stderr, time.Second
	shell.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH")}, p.environment, h.env)
	for name, value := range p.variables {
		shell.Env = append(shell.Env, name+"="+value)
	}
	_ = shell.Run() // the exit code says it all
	return outcome{p.t, line, shell.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// restart does systemd's part: it takes up the settings that come next, and restarts the daemon.
func (p *procedure) restart(h *loadedHost) {
	p.t.Helper()
	for len(p.lines) > 0 && strings.HasPrefix(p.lines[0], "SNOWFLAKED_") {
		name, value, _ := strings.Cut(p.take("="), "=")
		h.settings[name] = os.Expand(value, func(variable string) string { return p.variables[variable] })
	}
	p.take("systemctl restart snowflaked")
	h.restart()
}

// each repeats the remaining commands for every host.
func (p *procedure) each(hosts []*loadedHost, steps func(*loadedHost)) {
	lines := p.lines
	for _, h := range hosts {
		p.lines = lines
		steps(h)
	}
}
