//go:build systemdguest

package systemd_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

const (
	guestPackages = "systemd-sysv,udev,dbus,linux-image-cloud-amd64,rpm"
	// Every guest gets these from one release, because Debian 11's own etcd is too old.
	toolsSuite, toolsPackages = "bookworm", "etcd-server,etcd-client,openssl"

	oldVersion, newVersion = "1.0.0-rc1", "1.0.0"
)

var upgradeFrom = flag.String("upgrade-from", "..", "the checkout whose packages are installed first, and then upgraded")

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

// debianArchive returns a base system, which is kept in the user's cache between runs.
func debianArchive(t *testing.T, suite, packages string) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	archive := filepath.Join(cache, "snowflaked", fmt.Sprintf("%s-%.4x.tar", suite, sha256.Sum256([]byte(packages))))
	if _, err := os.Stat(archive); err != nil {
		onHost(t, nil, "mkdir", "-p", filepath.Dir(archive))
		// The last point release: an old suite's security updates come and go on the mirrors.
		onHost(t, nil, "mmdebstrap", "--variant=apt", "--architectures=amd64", "--format=tar",
			"--aptopt=APT::Default-Release "+strconv.Quote(suite), "--include="+packages, suite, archive+".part")
		onHost(t, nil, "mv", archive+".part", archive)
	}
	return archive
}

func unpackDebian(t *testing.T, suite, packages, into string) {
	onHost(t, nil, "mkdir", "-p", into)
	onHost(t, nil, "tar", "-C", into, "--numeric-owner", "--exclude=./dev/*", "-xf", debianArchive(t, suite, packages))
}

// buildPayload returns a directory with the packages under test and the test's own programs.
func buildPayload(t *testing.T) string {
	payload := t.TempDir()
	for version, checkout := range map[string]string{oldVersion: *upgradeFrom, newVersion: ".."} {
		onHost(t, []string{"ARCHES=amd64", "DIST=" + filepath.Join(payload, version)}, filepath.Join(checkout, "systemd/package"), version)
	}
	onHost(t, []string{"CGO_ENABLED=0", "GOARCH=amd64"}, "go", "build", "-trimpath", "-o", payload, "./testdata/drawer")
	onHost(t, nil, "cp", "-R", "testdata/guest/.", payload)
	onHost(t, nil, "chmod", "755", payload)
	return payload
}

func buildImage(t *testing.T, suite, payload string) image {
	if os.Geteuid() != 0 {
		t.Fatal("run this test as root: it unpacks a root file system with its owners")
	}
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	unpackDebian(t, suite, guestPackages, root)
	unpackDebian(t, toolsSuite, toolsPackages, filepath.Join(root, "opt/tools"))
	onHost(t, nil, "cp", "-R", payload, filepath.Join(root, "opt/test"))
	onHost(t, nil, "cp", "testdata/guest/agent.service", "testdata/guest/drawer.service", filepath.Join(root, "etc/systemd/system"))
	built := image{kernel: filepath.Join(root, "vmlinuz"), initrd: filepath.Join(root, "initrd.img"), disk: filepath.Join(dir, "disk")}
	onHost(t, nil, "mke2fs", "-q", "-t", "ext4", "-d", root, built.disk, "3G")
	return built
}
