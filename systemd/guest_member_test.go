//go:build systemdguest

package systemd_test

import (
	"testing"
	"time"

	"snowflaked/systemd"
)

const (
	memberVotes = `snowflaked members --json | grep '"healthy":true'`
	memberPID   = "grep -vx $(" + mainPID + ") $(find /sys/fs/cgroup -path '*/snowflaked.service/cgroup.procs' | head -1)"
)

// serveAsMember makes a standalone host the only member, so that no other etcd can hide a fault of its own.
func serveAsMember(t *testing.T, g *guest) {
	g.run(t, "systemctl stop drawer snowflaked.socket snowflaked.service; rm -r "+systemd.StateDir+" /run/snowflaked-memory")
	g.run(t, "sed -i 's/^SNOWFLAKED_ETCD/#&/' "+systemd.EnvironmentFile)
	g.set(t, "STANDALONE", "true")
	g.run(t, restart)
	g.counts(t, "1")

	g.run(t, "snowflaked keygen >/run/cluster.key; "+installSecret+"/run/cluster.key /etc/snowflaked/")
	g.set(t, "STANDALONE", "")
	g.set(t, "JOIN", "127.0.0.1")
	g.set(t, "ADVERTISE", "127.0.0.1")
	g.uncomment(t, "KEY_FILE")
	g.run(t, restart+"; systemctl start drawer")
	g.counts(t, "2")
	g.await(t, memberVotes)
	g.failsWith(t, asMember+"cat /etc/snowflaked/cluster.key", "Permission denied")

	daemon := g.run(t, mainPID)
	g.underLoad(t, func() {
		g.run(t, "kill -KILL $("+memberPID+")")
		g.counts(t, "3")
	})
	g.prints(t, mainPID, daemon)

	// The worker can be had again at once only if the member was still there to record its release.
	g.set(t, "DATACENTER", "3")
	g.set(t, "WORKER", "3")
	g.set(t, "RESERVE", "1h")
	g.run(t, restart)
	g.awaitIDs(t)
	g.run(t, "systemctl stop snowflaked.socket snowflaked.service")
	g.prints(t, "systemctl show -P Result snowflaked", "success")
	g.run(t, "sync")
	g.cutPower()
	g.boot(t, time.Now())
	g.run(t, "systemctl start drawer")
	g.awaitIDs(t)
	g.counts(t, "4")

	member := g.run(t, memberPID)
	g.run(t, "kill -KILL $("+mainPID+")")
	g.await(t, "test ! -e /proc/"+member)
	g.counts(t, "5")
	g.awaitIDs(t)
}

// counts waits until counters answer, and then expects the next value of one.
func (g *guest) counts(t *testing.T, want string) {
	t.Helper()
	g.await(t, "snowflaked counter incr attempts")
	g.prints(t, "snowflaked counter incr invoices", want)
}
