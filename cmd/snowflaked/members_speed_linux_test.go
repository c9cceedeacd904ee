package main_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/etcdtest"
)

// launchMembers starts three members with default settings.
func launchMembers(b *testing.B) (hosts []*user, daemons []process) {
	key, addresses := newKeyFile(newUser(b)), []string{memberAddress(), memberAddress(), memberAddress()}
	for _, address := range addresses {
		u := newUser(b)
		hosts = append(hosts, u)
		daemons = append(daemons, u.spawn(binary, "serve", "--join", strings.Join(addresses, ","), "--key-file", key, "--advertise", address))
	}
	return hosts, daemons
}

func BenchmarkMembersStartToFirstID(b *testing.B) {
	repeat(b, "s", func() float64 {
		start := time.Now()
		hosts, daemons := launchMembers(b)
		for _, u := range hosts {
			u.awaitID()
		}
		took := time.Since(start)
		for _, daemon := range daemons {
			daemon.end(syscall.SIGKILL)
		}
		return took.Seconds()
	})
}

// launchOnExternalEtcd starts three hosts on three processes of etcd, which use mutual TLS throughout and are otherwise on their defaults.
func launchOnExternalEtcd(b *testing.B) (hosts []*user) {
	if etcdtest.Binary() == "" {
		b.Skip("set TEST_ETCD_BINARY")
	}
	u := newUser(b)
	keys, err := clusterkey.Read(newKeyFile(u))
	must(b, err)
	credentials, err := keys.Issue("127.0.0.1")
	must(b, err)
	must(b, credentials.Write(u.home))
	ca, cert, key := filepath.Join(u.home, clusterkey.AuthorityFile), filepath.Join(u.home, clusterkey.CertificateFile), filepath.Join(u.home, clusterkey.KeyFile)
	addresses := []peers.Address{peers.Address(memberAddress()), peers.Address(memberAddress()), peers.Address(memberAddress())}
	var initial, urls []string
	for n, address := range addresses {
		initial, urls = append(initial, fmt.Sprintf("m%d=%s", n, address.PeerURL())), append(urls, address.ClientURL())
	}
	for n, address := range addresses {
		u.spawn(etcdtest.Binary(), strings.Fields(fmt.Sprintf(`--name m%d --data-dir %s/m%[1]d --initial-cluster %[3]s --log-level error
			--listen-client-urls %s --advertise-client-urls %[4]s --listen-peer-urls %s --initial-advertise-peer-urls %[5]s
			--trusted-ca-file %s --cert-file %s --key-file %s --peer-trusted-ca-file %[6]s --peer-cert-file %s --peer-key-file %s`,
			n, u.home, strings.Join(initial, ","), address.ClientURL(), address.PeerURL(), ca, cert, key))...)
		host := newUser(b)
		host.spawn(binary, "serve", "--etcd", strings.Join(urls, ","), "--etcd-ca", ca, "--etcd-cert", cert, "--etcd-key", key)
		hosts = append(hosts, host)
	}
	return hosts
}

func BenchmarkMembersBesideAnExternalEtcd(b *testing.B) {
	theirs := launchOnExternalEtcd(b)
	ours, _ := launchMembers(b)
	for _, u := range append(ours, theirs...) {
		u.awaitID()
	}
	b.Run("a counter each", func(b *testing.B) { compare(b, fleetRate(b, ours, nameEach), fleetRate(b, theirs, nameEach)) })
	b.Run("one counter", func(b *testing.B) { compare(b, fleetRate(b, ours, oneName), fleetRate(b, theirs, oneName)) })
	b.Run("one host", func(b *testing.B) { compare(b, namesRate(b, ours[0], 100, 16), namesRate(b, theirs[0], 100, 16)) })
}

// BenchmarkMembersIdle reports the worst of the three hosts, each with its member. They share their program's pages.
func BenchmarkMembersIdle(b *testing.B) {
	const window = 30 * time.Second
	hosts, daemons := launchMembers(b)
	var members []process
	for n, u := range hosts {
		u.awaitID()
		must(b, increment(daemontest.Dial(b, u.socket), "orders"))
		members = append(members, process{Cmd: &exec.Cmd{Process: &os.Process{Pid: daemons[n].memberPID(b)}}})
	}
	for b.Loop() {
		var before []time.Duration
		for n := range hosts {
			before = append(before, daemons[n].cpuTime(b)+members[n].cpuTime(b))
		}
		time.Sleep(window)
		var cpu, memberMB, bothMB float64
		for n := range hosts {
			cpu = max(cpu, 100*(daemons[n].cpuTime(b)+members[n].cpuTime(b)-before[n]).Seconds()/window.Seconds())
			memberMB, bothMB = max(memberMB, members[n].peakMB(b)), max(bothMB, members[n].peakMB(b)+daemons[n].peakMB(b))
		}
		b.ReportMetric(cpu, "%core")
		b.ReportMetric(memberMB, "member-peak-MB")
		b.ReportMetric(bothMB, "both-peak-MB")
	}
}
