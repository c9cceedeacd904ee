//go:build systemdguest

package systemd_test

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"snowflaked/systemd"
)

const (
	fixedGroupID = "2718"

	asMember    = "runuser -u member -- "
	asOutsider  = "runuser -u outsider -- "
	restart     = "systemctl restart snowflaked"
	reload      = "systemctl reload snowflaked"
	mainPID     = "systemctl show -P MainPID snowflaked"
	statusLine  = "systemctl show -P StatusText snowflaked"
	socketInode = "stat -c %i /run/snowflaked /run/snowflaked/ids.sock /run/snowflaked/http.sock"
	memoryFile  = "stat -c %i /run/snowflaked-memory/*/*"
	liveVersion = "snowflaked status --json | grep -o '\"version\":\"[^\"]*\"' | head -1"
)

func TestGuest(t *testing.T) {
	payload := buildPayload(t)
	for _, suite := range []string{"bullseye", "bookworm"} {
		t.Run(suite, func(t *testing.T) { followHost(t, newGuest(t, buildImage(t, suite, payload))) })
	}
}

// followHost follows one host through its life. Each step starts where the one before it ended.
func followHost(t *testing.T, g *guest) {
	g.boot(t, time.Now())
	t.Log(g.run(t, "systemctl --version | head -1; uname -r"))
	for _, step := range []struct {
		name string
		run  func(*testing.T, *guest)
	}{
		{"unconfigured install names the line to set", installUnconfigured},
		{"only the group gets IDs", configureStandalone},
		{"upgrade", upgradeUnderLoad},
		{"exposure", checkExposure},
		{"restart", restartUnderLoad},
		{"reload with no users file", reloadUnderLoad},
		{"watchdog", freezeDaemon},
		{"crash loop", crashLoop},
		{"failed start tells clients why", failToStart},
		{"clock steps back", stepClockBack},
		{"power cut", cutPowerAndLoseTime},
		{"removal and purge keep the state", removeAndPurge},
		{"rpm", installRPM},
		{"tarball", installTarball},
		{"root-only secrets", joinSecuredEtcd},
		{"a rotation that the copied key misses", rotateBehindCopy},
		{"a rotation with no restart", rotateInPlace},
		{"users, TLS and reload", serveUsers},
		{"flags for another cluster tell clients why", leaveCluster},
		{"a member of the built-in cluster", serveAsMember},
		{"only the settings of systemd 239", dropNewerSettings},
		{"tarball removal", removeTarball},
		{"all IDs ascend", checkOrder},
	} {
		var cutShort bool
		passed := t.Run(step.name, func(t *testing.T) {
			cutShort = true
			step.run(t, g)
			cutShort = false
		})
		if !passed {
			t.Log(g.run(t, "journalctl -b $(tr -d - </proc/sys/kernel/random/boot_id) -u snowflaked -n 30 -o short-monotonic"))
		}
		if cutShort {
			t.FailNow()
		}
	}
}

func artifact(version, pattern string) string { return "/opt/test/" + version + "/" + pattern }

func (g *guest) set(t *testing.T, variable, value string) {
	g.run(t, fmt.Sprintf("sed -i -E 's|^#?(SNOWFLAKED_%s)=.*|\\1=%s|' %s", variable, value, systemd.EnvironmentFile))
}

// uncomment turns on the example settings whose names match a pattern.
func (g *guest) uncomment(t *testing.T, pattern string) {
	g.run(t, fmt.Sprintf(`sed -i -E 's/^#(SNOWFLAKED_(%s)=)/\1/' %s`, pattern, systemd.EnvironmentFile))
}

func (g *guest) runs(t *testing.T, version string) {
	t.Helper()
	g.prints(t, liveVersion, `"version":"`+version+`"`)
}

func installUnconfigured(t *testing.T, g *guest) {
	g.run(t, "groupadd --system --gid "+fixedGroupID+" snowflaked; useradd -G snowflaked member; useradd outsider")
	t.Log(g.run(t, "dpkg -i "+artifact(oldVersion, "*.deb")))
	g.failsWith(t, asMember+"snowflaked next", systemd.EnvironmentFile+" set SNOWFLAKED_")
	g.run(t, statusLine+" | grep 'not configured'")
	g.run(t, "journalctl -u snowflaked -p err | grep 'not configured'")
}

func checkExposure(t *testing.T, g *guest) {
	g.prints(t, "systemd-analyze verify snowflaked.service snowflaked.socket", "")
	report := g.run(t, "systemd-analyze security snowflaked | tail -1")
	t.Log(report)
	if exposure, err := strconv.ParseFloat(regexp.MustCompile(`\d+\.\d`).FindString(report), 64); err != nil || exposure > 2 {
		t.Error("want an exposure of 2.0 or lower")
	}
}

func configureStandalone(t *testing.T, g *guest) {
	g.set(t, "STANDALONE", "true")
	g.run(t, restart)
	g.await(t, statusLine+" | grep ^serving")
	g.run(t, asMember+"snowflaked next")
	g.run(t, asMember+`perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("/run/snowflaked/http.sock") or die $!;
		print $s "GET /v1/id HTTP/1.0\r\n\r\n"; print <$s>' | grep '{"id":"[0-9]*"}'`)
	g.failsWith(t, asOutsider+"snowflaked next", "permission denied")
	g.failsWith(t, asMember+"ls "+systemd.StateDir, "Permission denied")
	g.prints(t, "stat -c '%a %g' /run/snowflaked/*.sock | uniq", "660 "+fixedGroupID)
	g.prints(t, "stat -c %U /proc/$("+mainPID+")", "snowflaked")
	g.run(t, "systemctl start drawer")
}

func restartUnderLoad(t *testing.T, g *guest) {
	inodes, memory := g.run(t, socketInode), g.run(t, memoryFile)
	g.underLoad(t, func() {
		for range 3 {
			g.run(t, restart)
			g.awaitIDs(t)
		}
	})
	g.prints(t, socketInode, inodes)
	g.prints(t, memoryFile, memory)
}

func reloadUnderLoad(t *testing.T, g *guest) {
	pid := g.run(t, mainPID)
	g.underLoad(t, func() { g.run(t, reload) })
	g.prints(t, mainPID, pid)
}

func upgradeUnderLoad(t *testing.T, g *guest) {
	inodes := g.run(t, socketInode)
	g.runs(t, oldVersion)
	g.underLoad(t, func() { g.run(t, "dpkg -i --refuse-downgrade "+artifact(newVersion, "*.deb")) })
	g.runs(t, newVersion)
	g.prints(t, socketInode, inodes)
}

func freezeDaemon(t *testing.T, g *guest) {
	const slot = `snowflaked status --json | grep -o '"slots":[^]]*'`
	frozen, held := g.run(t, mainPID), g.run(t, slot)
	g.underLoad(t, func() { g.run(t, "kill -STOP "+frozen) }, "dropped") // the request that it had accepted
	g.run(t, "journalctl -u snowflaked | grep 'Watchdog timeout'; test $("+mainPID+") != "+frozen)
	// It is the same slot only if the sandbox lets the daemon read the boot id and resume.
	g.prints(t, slot, held)
}

func crashLoop(t *testing.T, g *guest) {
	const (
		service = "/run/systemd/system/snowflaked.service.d"
		socket  = "/run/systemd/system/snowflaked.socket.d"
	)
	g.underLoad(t, func() {
		// An emulated guest crashes too slowly for the default bursts. With these, any limit left on is hit.
		g.run(t, "mkdir "+service+" "+socket+`
			printf '[Unit]\nStartLimitBurst=1\n[Service]\nExecStart=\nExecStart=/bin/false\n' >`+service+`/crash.conf
			printf '[Socket]\nTriggerLimitBurst=1\n' >`+socket+`/crash.conf
			systemctl daemon-reload`)
		g.failsWith(t, restart, "failed")
		g.await(t, "test $(systemctl show -P NRestarts snowflaked) -gt 6")
		g.run(t, "rm -r "+service+" "+socket+"; systemctl daemon-reload")
	})
}

func failToStart(t *testing.T, g *guest) {
	g.underLoad(t, func() {
		g.set(t, "WORKER", "ip")
		g.run(t, restart)
		// To get this far the daemon has listed the interfaces over netlink.
		g.failsWith(t, asMember+"snowflaked next", "this host has no network address")
		g.set(t, "WORKER", "") // and the service mends itself, with no restart by hand
	}, "refused NOSLOT --worker ip")
}

func stepClockBack(t *testing.T, g *guest) {
	refusals := g.underLoad(t, func() { g.run(t, "date -s '-8 seconds'") }, "refused CLOCKBEHIND")
	if len(refusals) == 0 {
		t.Fatal("the daemon did not refuse")
	}
	t.Log(refusals[0])
}

func cutPowerAndLoseTime(t *testing.T, g *guest) {
	g.run(t, "sync") // for the settings; the IDs that follow are the daemon's to flush
	g.awaitIDs(t)
	g.cutPower()
	g.boot(t, time.Now().Add(-time.Hour))
	g.await(t, statusLine+" | grep CLOCKBEHIND")
	g.failsWith(t, asMember+"snowflaked next", "CLOCKBEHIND")
	g.run(t, fmt.Sprintf("systemctl start drawer; date -s @%d", time.Now().Unix()))
	g.awaitIDs(t)
}

func (g *guest) isRemoved(t *testing.T) {
	t.Helper()
	g.failsWith(t, "systemctl is-active snowflaked.socket snowflaked.service", "inactive\ninactive")
	g.prints(t, "find /etc/systemd /usr/bin /usr/local/bin /run/snowflaked -mindepth 1 -name 'snowflaked*' -o -name '*.sock'", "")
	g.run(t, "test -s "+systemd.StateDir+"/state")
}

func removeAndPurge(t *testing.T, g *guest) {
	const directoryInode, stateSums = "stat -c %i /run/snowflaked", "find " + systemd.StateDir + " -type f | sort | xargs cksum"
	inode := g.run(t, directoryInode)
	g.run(t, "dpkg --remove snowflaked")
	g.isRemoved(t)
	g.run(t, "dpkg -i "+artifact(newVersion, "*.deb"))
	g.awaitIDs(t)
	g.run(t, "systemctl stop drawer snowflaked.socket snowflaked.service")
	state := g.run(t, stateSums)
	g.run(t, "dpkg --purge snowflaked; test ! -e "+systemd.EnvironmentFile)
	g.isRemoved(t)
	g.prints(t, stateSums, state)
	g.prints(t, directoryInode, inode)
}

func installRPM(t *testing.T, g *guest) {
	// Debian's systemd is not in rpm's database.
	installAndUpgrade(t, g, func(version string) string { return "rpm -U --nodeps " + artifact(version, "*.rpm") })
	g.run(t, "systemctl stop drawer; rpm -e snowflaked")
	g.isRemoved(t)
}

func installTarball(t *testing.T, g *guest) {
	g.run(t, "userdel snowflaked; groupdel -f snowflaked || true") // so that this install creates them
	installAndUpgrade(t, g, func(version string) string {
		return "mkdir -p /opt/unpacked; tar -C /opt/unpacked --strip-components 1 -xf " + artifact(version, "*.tar.gz") +
			"; /opt/unpacked/install; usermod -aG snowflaked member"
	})
}

func removeTarball(t *testing.T, g *guest) {
	g.run(t, "systemctl stop drawer; /opt/unpacked/install --remove")
	g.isRemoved(t)
}

func installAndUpgrade(t *testing.T, g *guest, install func(version string) string) {
	g.run(t, install(oldVersion))
	g.set(t, "STANDALONE", "true")
	g.run(t, restart+"; systemctl start drawer")
	g.runs(t, oldVersion)
	g.underLoad(t, func() { g.run(t, install(newVersion)) })
	g.runs(t, newVersion)
	g.prints(t, "systemctl is-enabled snowflaked.socket snowflaked.service", "enabled\nenabled")
}

func checkOrder(t *testing.T, g *guest) {
	ids := g.draws(t).ids
	for n := 1; n < len(ids); n++ {
		if ids[n] <= ids[n-1] {
			t.Fatalf("ID %d of %d is %d, after %d", n, len(ids), ids[n], ids[n-1])
		}
	}
	t.Logf("%d IDs", len(ids))
}
