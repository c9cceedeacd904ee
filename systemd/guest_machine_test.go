//go:build systemdguest

package systemd_test

import (
	"bufio"
	"encoding/base64"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// patience is generous because software emulation on a busy host is slow.
const patience = 6 * time.Minute

var accelerator = flag.String("accel", "tcg", "qemu's accelerator: tcg works everywhere, kvm is faster")

// guest is a virtual machine with no network, which runs shell commands sent over a serial port.
type guest struct {
	image
	dir     string
	qemu    *exec.Cmd
	control net.Conn
	replies *bufio.Reader
}

func newGuest(t *testing.T, from image) *guest {
	g := &guest{image: from, dir: t.TempDir()}
	t.Cleanup(g.cutPower)
	return g
}

// drawsFile is on the host, so it has every ID that left the guest before a power cut.
func (g *guest) drawsFile() string { return filepath.Join(g.dir, "draws") }

func (g *guest) boot(t *testing.T, clock time.Time) {
	t.Helper()
	socket, console := filepath.Join(g.dir, "control"), filepath.Join(g.dir, "console")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	g.qemu = exec.Command("qemu-system-x86_64", "-accel", *accelerator, "-m", "1024", "-nodefaults", "-nic", "none", "-display", "none",
		"-kernel", g.kernel, "-initrd", g.initrd, "-drive", "if=virtio,format=raw,file="+g.disk,
		"-append", "root=/dev/vda rw console=ttyS0 quiet systemd.wants=agent.service",
		"-rtc", "base="+clock.UTC().Format("2006-01-02T15:04:05"), "-serial", "file:"+console,
		"-device", "virtio-rng-pci", "-device", "virtio-serial-pci",
		"-chardev", "socket,id=control,path="+socket, "-device", "virtserialport,chardev=control,name=control",
		"-chardev", "file,id=draws,append=on,path="+g.drawsFile(), "-device", "virtserialport,chardev=draws,name=draws")
	g.qemu.Stderr = os.Stderr
	if err := g.qemu.Start(); err != nil {
		t.Fatal(err)
	}
	_ = listener.SetDeadline(time.Now().Add(patience))
	if g.control, err = listener.Accept(); err != nil {
		t.Fatal("qemu did not start:", err)
	}
	g.replies = bufio.NewReader(g.control)
	if _, err := g.reply(); err != nil {
		printed, _ := os.ReadFile(console)
		t.Fatalf("the guest did not boot: %v\n%s", err, printed)
	}
}

// cutPower loses whatever the guest has not written to its disk.
func (g *guest) cutPower() {
	if g.qemu != nil && g.qemu.Process != nil {
		_ = g.qemu.Process.Kill()
		_ = g.qemu.Wait()
	}
	if g.control != nil {
		_ = g.control.Close()
	}
}

func (g *guest) reply() (string, error) {
	_ = g.control.SetDeadline(time.Now().Add(patience))
	line, err := g.replies.ReadString('\n')
	return strings.TrimSuffix(line, "\n"), err
}

// try runs a script as root under sh -e.
func (g *guest) try(t *testing.T, script string) (output string, succeeded bool) {
	t.Helper()
	_ = g.control.SetDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintln(g.control, base64.StdEncoding.EncodeToString([]byte(script))); err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	line, err := g.reply()
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	status, encoded, _ := strings.Cut(line, " ")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return strings.TrimSpace(string(decoded)), status == "0"
}

func (g *guest) run(t *testing.T, script string) string {
	t.Helper()
	output, succeeded := g.try(t, script)
	if !succeeded {
		t.Fatalf("%s failed:\n%s", script, output)
	}
	return output
}

func (g *guest) prints(t *testing.T, script, want string) {
	t.Helper()
	if output := g.run(t, script); output != want {
		t.Errorf("%s printed %q, want %q", script, output, want)
	}
}

func (g *guest) failsWith(t *testing.T, script, want string) {
	t.Helper()
	if output, succeeded := g.try(t, script); succeeded || !strings.Contains(output, want) {
		t.Errorf("%s: succeeded = %t with %q, want a failure with %q", script, succeeded, output, want)
	}
}

func (g *guest) await(t *testing.T, script string) {
	t.Helper()
	var output string
	var succeeded bool
	defer func() {
		if !succeeded {
			t.Log("it last printed:", output)
		}
	}()
	eventually(t, script, func() bool {
		output, succeeded = g.try(t, script)
		return succeeded
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience / 2); !holds(); time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for:", what)
		}
	}
}
