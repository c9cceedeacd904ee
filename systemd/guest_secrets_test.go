//go:build systemdguest

package systemd_test

import (
	"fmt"
	"strings"
	"testing"

	"snowflaked/systemd"
)

const (
	credentials = "/run/credentials/snowflaked.service/"
	// The two commands that docs/install.md gives.
	installPublic = "install -m 644 "
	installSecret = "install -o snowflaked -m 400 "
	reachesEtcd   = asMember + "snowflaked counter incr attempts"
)

// joinSecuredEtcd takes the standalone host into a cluster, with secrets that systemd copies.
func joinSecuredEtcd(t *testing.T, g *guest) {
	g.prints(t, asMember+"snowflaked counter incr orders", "1")
	g.run(t, `systemctl stop drawer; mkdir /opt/etcd; cd /opt/etcd
		/opt/test/certify old-ca server first second
		/opt/test/certify new-ca third
		/opt/test/start-etcd old-ca
		/opt/test/secure-etcd
		install -D -m 600 first.key /etc/credstore/snowflaked.etcd-key
		install -m 600 password /etc/credstore/snowflaked.etcd-password
		`+installPublic+`old-ca.pem /etc/snowflaked/etcd-ca.pem
		`+installPublic+`first.pem /etc/snowflaked/etcd-cert.pem`)
	g.failsWith(t, "runuser -u snowflaked -- cat /etc/credstore/snowflaked.etcd-password", "Permission denied")
	g.set(t, "STANDALONE", "")
	g.set(t, "ETCD", "https://127.0.0.1:2379")
	g.uncomment(t, "ETCD_(CA|CERT|USER)")
	g.run(t, "cp "+systemd.EnvironmentFile+" /opt/etcd/settings")
	g.set(t, "ETCD_KEY", credentials+"snowflaked.etcd-key")
	g.set(t, "ETCD_PASSWORD_FILE", credentials+"snowflaked.etcd-password")
	g.run(t, restart+"; systemctl start drawer")
	g.awaitIDs(t)
	g.await(t, `snowflaked status --json | grep '"embedded":false'`)
	g.await(t, reachesEtcd)
	g.prints(t, asMember+"snowflaked counter incr orders", "2")
	t.Log(g.run(t, asMember+"snowflaked slots"))
}

// reconnects restarts etcd, which then accepts the clients of one authority only.
func (g *guest) reconnects(t *testing.T, authority string) {
	t.Helper()
	pid := g.run(t, mainPID)
	g.underLoad(t, func() {
		g.run(t, "systemctl stop test-etcd; /opt/test/start-etcd "+authority)
		g.await(t, reachesEtcd)
	})
	g.prints(t, mainPID, pid)
}

// The daemon sees the new certificate and still the old key.
func rotateBehindCopy(t *testing.T, g *guest) {
	g.run(t, `cd /opt/etcd
		install -m 600 second.key /etc/credstore/snowflaked.etcd-key
		`+installPublic+`second.pem /etc/snowflaked/etcd-cert.pem
		`+reload)
	g.reconnects(t, "old-ca")
}

func (g *guest) installPair(t *testing.T, name, use string) {
	g.run(t, fmt.Sprintf(installPublic+"/opt/etcd/%[1]s.pem /etc/snowflaked/%[2]s-cert.pem; "+
		installSecret+"/opt/etcd/%[1]s.key /etc/snowflaked/%[2]s-key.pem", name, use))
}

// Only the new pair gets in, so the last good one cannot hide a stale key.
func rotateInPlace(t *testing.T, g *guest) {
	g.run(t, "rm -r /etc/credstore; cp /opt/etcd/settings "+systemd.EnvironmentFile)
	g.run(t, installSecret+"/opt/etcd/password /etc/snowflaked/etcd-password")
	g.installPair(t, "second", "etcd")
	g.uncomment(t, "ETCD_(KEY|PASSWORD_FILE)")
	g.failsWith(t, asMember+"cat /etc/snowflaked/etcd-key.pem", "Permission denied")
	g.run(t, restart)
	g.await(t, reachesEtcd)
	g.installPair(t, "third", "etcd")
	g.reconnects(t, "new-ca")
}

func (g *guest) setPassword(t *testing.T, password string) {
	g.run(t, `printf 'user default on nopass +nextid\nuser orders on >`+password+` +nextid\n' >/opt/etcd/users.acl
		`+installSecret+"/opt/etcd/users.acl /etc/snowflaked/")
}

// drawOverTLS succeeds if the password gets an ID.
func drawOverTLS(password string) string {
	return `printf 'AUTH orders ` + password + `\r\nNEXTID\r\nQUIT\r\n' |
		/opt/test/tool openssl s_client -quiet -verify_return_error -CAfile /opt/etcd/old-ca.pem -connect 127.0.0.1:7379 >/run/replies || true
		cat /run/replies; grep -Eq '^[0-9]{15}' /run/replies`
}

func serveUsers(t *testing.T, g *guest) {
	g.setPassword(t, "first-password")
	g.installPair(t, "server", "listen")
	g.uncomment(t, "USERS_FILE|LISTEN|LISTEN_CERT|LISTEN_KEY")
	g.run(t, restart)
	g.await(t, drawOverTLS("first-password"))
	g.failsWith(t, asMember+"snowflaked counter incr orders", "NOPERM")
	g.setPassword(t, "second-password")
	g.failsWith(t, drawOverTLS("second-password"), "WRONGPASS")
	reloadUnderLoad(t, g)
	g.await(t, drawOverTLS("second-password"))
	g.failsWith(t, drawOverTLS("first-password"), "WRONGPASS")
}

// dropNewerSettings runs what is left of the unit when systemd 239 has skipped what it does not know.
func dropNewerSettings(t *testing.T, g *guest) {
	newer := []string{"LoadCredential", "SetCredential", "TimeoutAbortSec", "OOMPolicy", "ProtectClock", "ProtectHostname", "ProtectKernelLogs", "ProtectProc", "RestrictSUIDSGID"}
	g.run(t, "sed -i -E '/^("+strings.Join(newer, "|")+")=/d' $(systemctl show -P FragmentPath snowflaked)\nsystemctl daemon-reload")
	g.run(t, restart)
	g.await(t, drawOverTLS("second-password"))
	g.await(t, memberVotes)
}

func leaveCluster(t *testing.T, g *guest) {
	g.underLoad(t, func() {
		g.set(t, "ETCD_PREFIX", "/snowflaked/mistyped")
		g.run(t, restart)
		g.await(t, "snowflaked next 2>&1 | grep 'belongs to cluster'")
		g.set(t, "ETCD_PREFIX", "")
		g.run(t, restart)
	}, "refused NOSLOT", "dropped")
}
