//go:build containers

package containertest

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const (
	patience = time.Minute
	// etcdHost is the name in the manifests, which the containers' /etc/hosts gives to loopback.
	etcdHost = "etcd.example.com"
)

var (
	built    = flag.String("built", "", "the directory in which .ci/deploy left the image and the stored manifests")
	isolated = flag.Bool("isolated", false, "set by the test for its own child")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: %v", what, err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func readBuilt(t *testing.T, name string) *json.Decoder {
	file, err := os.Open(filepath.Join(*built, name))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return json.NewDecoder(file)
}

// sandbox is a machine with loopback only, on which the manifests' fixed ports are free.
type sandbox struct {
	t            *testing.T
	disk, memory string
	image        imageConfig
	// memberPorts has the DNS name of each member. All lead to loopback, so each needs a port of its own.
	memberPorts map[string]int
}

// inSandbox runs the calling test again in namespaces of its own, and calls test there.
func inSandbox(t *testing.T, test func(*sandbox)) {
	if !*isolated {
		t.Parallel()
		arguments := append([]string{"--net", "--pid", "--mount-proc", "--fork", "--kill-child"}, os.Args...)
		output, err := exec.CommandContext(t.Context(), "unshare", append(arguments, "-isolated", "-test.run", "^"+t.Name()+"$")...).CombinedOutput()
		t.Logf("%s", output)
		must(t, err)
		return
	}
	syscall.Umask(0)
	s := &sandbox{t: t, disk: t.TempDir(), memory: t.TempDir(), image: readImage(t, nativeArch).Config}
	must(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	must(t, syscall.Mount("tmpfs", s.memory, "tmpfs", 0, ""))
	t.Cleanup(func() { _ = syscall.Unmount(s.memory, syscall.MNT_DETACH) })
	test(s)
}

func (s *sandbox) newDir(on string, mode os.FileMode) string {
	dir, err := os.MkdirTemp(on, "")
	must(s.t, err)
	must(s.t, os.Chmod(dir, mode))
	return dir
}

func (s *sandbox) newFile(content string) string {
	path := filepath.Join(s.newDir(s.memory, 0o755), "file")
	must(s.t, os.WriteFile(path, []byte(content), 0o444))
	return path
}

// startEtcd keeps the data in memory, so that a thousand starts do not wait for a disk.
func (s *sandbox) startEtcd() *process {
	const url = "http://127.0.0.1:2379"
	etcd := s.watch(exec.Command("etcd", "--data-dir", filepath.Join(s.memory, "etcd"),
		"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", "http://127.0.0.1:2380"), (*exec.Cmd).Start)
	eventually(s.t, "etcd", func() error { return get(url+"/health", time.Second) })
	return etcd
}
