//go:build systemdguest

package systemd_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	guestSuite    = "bookworm"
	guestPackages = "systemd-sysv,udev,dbus,linux-image-cloud-amd64,etcd-server,etcd-client,openssl,rpm"

	oldVersion, newVersion = "1.0.0-rc1", "1.0.0"
)

// image is a bootable Debian with the packages under test in /opt/test, not yet installed.
type image struct{ kernel, initrd, disk string }

func onHost(t *testing.T, environment []string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), environment...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// debianArchive returns the guest's base system, which is kept in the user's cache between runs.
func debianArchive(t *testing.T) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	archive := filepath.Join(cache, "snowflaked", fmt.Sprintf("%s-%.4x.tar", guestSuite, sha256.Sum256([]byte(guestPackages))))
	if _, err := os.Stat(archive); err != nil {
		onHost(t, nil, "mkdir", "-p", filepath.Dir(archive))
		onHost(t, nil, "mmdebstrap", "--variant=apt", "--architectures=amd64", "--format=tar", "--include="+guestPackages, guestSuite, archive+".part")
		onHost(t, nil, "mv", archive+".part", archive)
	}
	return archive
}

func buildImage(t *testing.T) image {
	if os.Geteuid() != 0 {
		t.Fatal("run this test as root: it unpacks a root file system with its owners")
	}
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	payload, units := filepath.Join(root, "opt/test"), filepath.Join(root, "etc/systemd/system")
	onHost(t, nil, "mkdir", "-p", payload)
	onHost(t, nil, "tar", "-C", root, "--numeric-owner", "--exclude=./dev/*", "-xf", debianArchive(t))
	for _, version := range []string{oldVersion, newVersion} {
		onHost(t, []string{"ARCHES=amd64", "DIST=" + filepath.Join(payload, version)}, "./package", version)
	}
	onHost(t, []string{"CGO_ENABLED=0", "GOARCH=amd64"}, "go", "build", "-trimpath", "-o", payload, "./testdata/drawer")
	onHost(t, nil, "cp", "testdata/guest/agent", "testdata/guest/start-etcd", payload)
	onHost(t, nil, "cp", "testdata/guest/agent.service", "testdata/guest/drawer.service", units)
	built := image{kernel: filepath.Join(root, "vmlinuz"), initrd: filepath.Join(root, "initrd.img"), disk: filepath.Join(dir, "disk")}
	onHost(t, nil, "mke2fs", "-q", "-t", "ext4", "-d", root, built.disk, "3G")
	return built
}
