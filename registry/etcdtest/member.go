package etcdtest

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

// Member is one etcd server. It keeps its ports and its data from one start to the next.
type Member struct {
	t      testing.TB
	Config *embed.Config
	// Etcd is nil while the member is stopped, and if it is a child process.
	Etcd *embed.Etcd

	binary string // "" in the test's process
	child  *child
	gate   gate
	peers  *peerNetwork
}

// URL is where the member serves clients.
func (m *Member) URL() string { return m.Config.ListenClientUrls[0].String() }

func (m *Member) peerURL() string { return m.Config.AdvertisePeerUrls[0].String() }

// Running reports whether the member has been started and not stopped.
func (m *Member) Running() bool { return m.Etcd != nil || m.child != nil }

// Launch starts the member if it is stopped, without waiting for a quorum.
func (m *Member) Launch() {
	m.t.Helper()
	var err error
	switch {
	case m.Running():
	case m.binary != "":
		m.child, err = startChild(m.binary, m.Config)
	default:
		m.gate.open()
		m.Etcd, err = embed.StartEtcd(m.Config)
		// A listener that was just closed lives on in a child process that another test is starting.
		for deadline := time.Now().Add(readyLimit); errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(deadline); {
			time.Sleep(20 * time.Millisecond)
			m.Etcd, err = embed.StartEtcd(m.Config)
		}
	}
	must(m.t, err)
}

func (m *Member) awaitReady() {
	m.t.Helper()
	if m.child != nil {
		must(m.t, m.child.awaitReady())
		return
	}
	select {
	case <-m.Etcd.Server.ReadyNotify():
	case <-time.After(readyLimit):
		m.t.Fatalf("%s did not become ready", m.Config.Name)
	}
}

// Stop stops the member abruptly: a leader does not hand over first. A child process gets SIGKILL.
func (m *Member) Stop() {
	if m.child != nil {
		m.child.kill()
	}
	if m.Etcd != nil {
		m.gate.shut()
		m.Etcd.Server.HardStop()
		m.Etcd.Close()
	}
	m.Etcd, m.child = nil, nil
	m.peers.setIsolated(m.peerURL(), false)
}

// Isolate cuts the member off from its peers. Clients still reach it.
func (m *Member) Isolate() { m.peers.setIsolated(m.peerURL(), true) }

// Hang makes the member answer neither clients nor peers, with its connections open. A child process gets SIGSTOP.
func (m *Member) Hang() {
	m.t.Helper()
	if m.child != nil {
		Suspend(m.t, m.child.command.Process)
		return
	}
	m.gate.hung.Store(true)
	m.Isolate()
}

// Heal ends Isolate and Hang.
func (m *Member) Heal() {
	m.t.Helper()
	if m.child != nil {
		must(m.t, m.child.command.Process.Signal(syscall.SIGCONT))
	}
	m.gate.hung.Store(false)
	m.peers.setIsolated(m.peerURL(), false)
}
