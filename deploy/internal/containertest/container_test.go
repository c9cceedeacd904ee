//go:build containers

package containertest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type mount struct {
	source, target string
	readOnly       bool
}

// container is what a runtime is told, in the terms that Kubernetes and Compose share.
type container struct {
	hostname     string
	command, env []string
	mounts       []mount
	user         syscall.Credential
	capabilities []uintptr
	readOnly     bool
}

// newContainer has the image's defaults, and what every runtime adds.
func (s *sandbox) newContainer(hostname, shm string) container {
	names := slices.AppendSeq([]string{etcdHost}, maps.Keys(s.memberPorts))
	c := container{
		hostname: hostname, command: slices.Concat(s.image.Entrypoint, s.image.Cmd), env: slices.Clone(s.image.Env),
		mounts: []mount{
			{source: "/proc", target: "/proc"},
			{source: "/dev/null", target: "/dev/null"},
			{source: shm, target: "/dev/shm"},
			{source: s.newFile("127.0.0.1 " + strings.Join(names, " ") + "\n"), target: "/etc/hosts"},
		},
	}
	_, err := fmt.Sscanf(s.image.User, "%d:%d", &c.user.Uid, &c.user.Gid)
	must(s.t, err)
	return c
}

func (s *sandbox) start(c container) *process {
	scratch := s.newDir(s.memory, 0o755)
	return s.watch(&exec.Cmd{Path: "/usr/bin/" + c.command[0], Args: c.command, Env: c.env, Dir: "/"}, func(cmd *exec.Cmd) error {
		started := make(chan error)
		go func() {
			// The child inherits this thread's mounts and limits. Never unlocked, the thread ends here.
			runtime.LockOSThread()
			started <- c.startFromThread(cmd, scratch)
		}()
		return <-started
	})
}

func (c container) startFromThread(cmd *exec.Cmd, scratch string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS); err != nil {
		return err
	}
	root, err := c.mountRoot(scratch)
	err = errors.Join(err, unix.Sethostname([]byte(c.hostname)), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if err != nil {
		return err
	}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if !slices.Contains(c.capabilities, capability) {
			_ = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) // an older kernel lacks the last few
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &c.user, Cloneflags: unix.CLONE_NEWPID}
	return cmd.Start()
}

func (c container) mountRoot(scratch string) (root string, err error) {
	root, upper, work := filepath.Join(scratch, "root"), filepath.Join(scratch, "upper"), filepath.Join(scratch, "work")
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", filepath.Join(*built, nativeArch), upper, work)
	err = errors.Join(os.Mkdir(root, 0o755), os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755), unix.Mount("overlay", root, "overlay", 0, layers))
	for _, m := range c.mounts {
		err = errors.Join(err, m.bindUnder(root))
	}
	if c.readOnly {
		err = errors.Join(err, makeReadOnly(root))
	}
	return root, err
}

func (m mount) bindUnder(root string) error {
	target := filepath.Join(root, m.target)
	info, err := os.Stat(m.source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	err = errors.Join(err, unix.Mount(m.source, target, "", unix.MS_BIND|unix.MS_REC, ""))
	if m.readOnly {
		err = errors.Join(err, makeReadOnly(target))
	}
	return err
}

func makeReadOnly(path string) error {
	return unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
}

// run runs a container to its end, with another command if one is given.
func (s *sandbox) run(c container, command ...string) (string, error) {
	if len(command) > 0 {
		c.command = command
	}
	p := s.start(c)
	if err := p.wait(patience); err != nil {
		return "", fmt.Errorf("%s: %w: %s", c.command, err, p.output())
	}
	return p.output(), nil
}

func (s *sandbox) mustRun(c container, command ...string) string {
	s.t.Helper()
	output, err := s.run(c, command...)
	must(s.t, err)
	return output
}

type process struct {
	cmd *exec.Cmd
	log string
}

func (s *sandbox) watch(cmd *exec.Cmd, start func(*exec.Cmd) error) *process {
	log, err := os.CreateTemp(s.memory, "log")
	must(s.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	must(s.t, start(cmd))
	p := &process{cmd: cmd, log: log.Name()}
	s.t.Cleanup(func() {
		if cmd.ProcessState != nil {
			return
		}
		if p.kill(); s.t.Failed() {
			s.t.Logf("%s:\n%s", cmd.Args, p.output())
		}
	})
	return p
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return strings.TrimSpace(string(text))
}

// wait kills the process once the limit has passed.
func (p *process) wait(limit time.Duration) error {
	defer time.AfterFunc(limit, func() { _ = p.cmd.Process.Kill() }).Stop()
	return p.cmd.Wait()
}

func (p *process) kill() { _ = p.wait(0) }

func (p *process) stop(grace time.Duration) error {
	if err := errors.Join(p.cmd.Process.Signal(syscall.SIGTERM), p.wait(grace)); err != nil {
		return fmt.Errorf("%w: %s", err, p.output())
	}
	return nil
}

func get(url string, timeout time.Duration) error {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
