package etcdtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

// Binary is the etcd that members run as child processes, or "" if they run in the test's process.
func Binary() string { return os.Getenv("TEST_ETCD_BINARY") }

// child is a member in a process of its own.
type child struct {
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

func startChild(binary string, config *embed.Config) (*child, error) {
	c := &child{command: exec.Command(binary, flagsFor(config)...), logPath: config.Dir + ".log", exited: make(chan struct{})}
	log, err := os.Create(c.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	c.command.Stderr, c.command.SysProcAttr = log, endWithParent()
	if err := c.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(c.exited)
		_ = c.command.Wait() // it is always killed
	}()
	return c, nil
}

// flagsFor carries over the settings that tests change.
func flagsFor(config *embed.Config) []string {
	var flags []string
	add := func(name string, value any) { flags = append(flags, fmt.Sprintf("--%s=%v", name, value)) }
	add("name", config.Name)
	add("data-dir", config.Dir)
	add("listen-client-urls", &config.ListenClientUrls[0])
	add("advertise-client-urls", &config.AdvertiseClientUrls[0])
	add("listen-peer-urls", &config.ListenPeerUrls[0])
	add("initial-advertise-peer-urls", &config.AdvertisePeerUrls[0])
	add("initial-cluster", config.InitialCluster)
	add("initial-cluster-state", config.ClusterState)
	add("initial-cluster-token", config.InitialClusterToken)
	add("strict-reconfig-check", config.StrictReconfigCheck)
	add("heartbeat-interval", config.TickMs)
	add("election-timeout", config.ElectionMs)
	add("unsafe-no-fsync", config.UnsafeNoFsync)
	add("snapshot-count", config.SnapshotCount)
	add("quota-backend-bytes", config.QuotaBackendBytes)
	add("max-txn-ops", config.MaxTxnOps)
	add("bcrypt-cost", config.BcryptCost)
	add("auth-token-ttl", config.AuthTokenTTL)
	add("auto-compaction-mode", config.AutoCompactionMode)
	add("auto-compaction-retention", config.AutoCompactionRetention)
	add("cert-file", config.ClientTLSInfo.CertFile)
	add("key-file", config.ClientTLSInfo.KeyFile)
	add("trusted-ca-file", config.ClientTLSInfo.TrustedCAFile)
	add("client-cert-auth", config.ClientTLSInfo.ClientCertAuth)
	return flags
}

// awaitReady reads the log, since a request would need the test's certificates or password.
func (c *child) awaitReady() error {
	for deadline := time.Now().Add(readyLimit); ; {
		log, err := os.ReadFile(c.logPath)
		if err != nil || bytes.Contains(log, []byte("ready to serve client requests")) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("etcd did not become ready:\n%s", log)
		}
		select {
		case <-c.exited:
			log, _ = os.ReadFile(c.logPath) // it was readable a moment ago
			return fmt.Errorf("etcd exited:\n%s", log)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (c *child) kill() {
	_ = c.command.Process.Kill() // fails only if it has exited
	<-c.exited
}

// Suspend stops a child process with SIGSTOP, and waits for that: its threads can still answer after the signal is sent.
func Suspend(t testing.TB, process *os.Process) {
	t.Helper()
	must(t, process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
}
