package main_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

// site follows docs/cluster.md on one machine. Each host has loopback addresses for the page's, and a home for its /etc and /var.
type site struct {
	*loadedFleet
	network string // in the place of 10.0.0.
	key     []byte
}

func newSite(t *testing.T) *site {
	return &site{loadedFleet: newLoadedFleet(t), network: fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250))}
}

// install does the package's part.
func (s *site) install(name string, settings ...string) *loadedHost {
	h := s.host(name, settings...)
	h.set("STATE_DIR=" + filepath.Join(h.home, "state"))
	must(s.t, os.Mkdir(filepath.Join(h.home, "etc"), 0o755))
	return h
}

// section returns a section's commands as a host runs them, after the reader's own replacements.
func (s *site) section(h *loadedHost, heading string, replacements ...string) *procedure {
	page := readSection(s.t, "docs/cluster.md", heading)
	here := strings.NewReplacer("10.0.0.", s.network, "/etc/snowflaked", h.home+"/etc", "/var/lib/snowflaked", h.home+"/state", api.SystemSocket, h.socket,
		"sudo -u app ", "", "sudo -u snowflaked ", "", "sudo ", "", "-o snowflaked", "-o "+strconv.Itoa(os.Getuid()),
		"-m 400", "-m 600") // only root may add to the former
	for n, line := range page.lines {
		page.lines[n] = here.Replace(strings.NewReplacer(replacements...).Replace(line))
	}
	return page
}

// restart does systemd's part.
func (s *site) restart(page *procedure, h *loadedHost) {
	page.take("systemctl restart snowflaked")
	settings, err := os.ReadFile(filepath.Join(h.home, "etc/snowflaked.env"))
	must(s.t, err)
	for line := range strings.Lines(string(settings)) {
		h.set(strings.TrimPrefix(strings.TrimSpace(line), "SNOWFLAKED_"))
	}
	if h.stopLoad != nil && h.daemon.ProcessState == nil {
		h.stop(syscall.SIGTERM)
	}
	h.start()
}

func (s *site) makeKey(h *loadedHost) {
	page := s.section(h, "Three hosts")
	page.run(h, "keygen").prints(0)
	page.lines = nil
	var err error
	s.key, err = os.ReadFile(filepath.Join(h.home, "cluster.key"))
	must(s.t, err)
}

func (s *site) copyKey(h *loadedHost) {
	must(s.t, os.WriteFile(filepath.Join(h.home, "cluster.key"), s.key, 0o600))
}

// setUp makes a host the member at an address that ends in member, or no member if that is 0.
func (s *site) setUp(h *loadedHost, member int, replacements ...string) *loadedHost {
	const advertise = "SNOWFLAKED_ADVERTISE=10.0.0.1\n"
	own := ""
	if member > 0 {
		own = fmt.Sprintf("SNOWFLAKED_ADVERTISE=10.0.0.%d\n", member)
	}
	page := s.section(h, "Three hosts", append(replacements, advertise, own)...)
	page.take("keygen")
	s.copyKey(h)
	page.run(h, "install").prints(0)
	page.run(h, "tee").prints(0)
	s.restart(page, h)
	page.lines = nil
	return h
}

func (h *loadedHost) awaitThreeMembers() {
	h.t.Helper()
	daemontest.Eventually(h.t, "three healthy members", func() error {
		var members []api.Member
		listing := h.run("members --json")
		if json.Unmarshal([]byte(listing.stdout), &members) != nil || len(members) != 3 || slices.ContainsFunc(members, func(m api.Member) bool { return !m.Healthy }) {
			return fmt.Errorf("%s%s", listing.stdout, listing.stderr)
		}
		return nil
	})
}

func (h *loadedHost) loseDisk() {
	h.stop(syscall.SIGKILL)
	must(h.t, os.RemoveAll(h.settings["SNOWFLAKED_STATE_DIR"]))
}

// runIfInstalled leaves out a command whose program this machine lacks.
func (p *procedure) runIfInstalled(h *loadedHost, program string, texts ...string) {
	p.t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		p.t.Logf("not run: %s", p.take(program))
		return
	}
	p.run(h, program).prints(0, texts...)
}

// Its parts run at once and with no other test, as those of TestProcedures do.
func TestTheClusterPage(t *testing.T) {
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"three hosts, a new member and a new key": testThreeHosts,
		"from standalone to a lone survivor":      testStandaloneAndReset,
		"from an etcd of your own":                testMovingIn,
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func testThreeHosts(t *testing.T) {
	s := newSite(t)
	a, b, c, other := s.install("a"), s.install("b"), s.install("c"), s.install("other")
	s.makeKey(a)
	s.setUp(c, 3).awaitOutput("status", s.network+"1")
	awaitWork(s.setUp(a, 1), s.setUp(b, 2), c, s.setUp(other, 0))
	a.awaitThreeMembers()
	a.awaitOutput("slots", "the newest is")
	page := s.section(a, "Three hosts")
	page.lines = page.lines[slices.Index(page.lines, "snowflaked status"):]
	page.run(a, "status").prints(0, "serving")
	page.run(a, "members").prints(0, s.network+"1", s.network+"2", s.network+"3")
	page.run(a, "doctor").prints(0, "members")

	page = s.section(other, "A first application", "orders", "invoices")
	page.take("usermod")
	page.runIfInstalled(other, "redis-cli", other.awaitID().String()[:6])
	page.runIfInstalled(other, "redis-cli", "1\n")

	page = s.section(other, "etcdctl")
	page.lines = []string{strings.Join(page.lines, "; ")}
	page.runIfInstalled(other, "etcdctl", "/snowflaked/slots/")

	c.stop(syscall.SIGTERM)
	s.section(a, "Replacing a member").run(a, "remove").prints(0)
	c = s.setUp(s.install("d"), 4, "10.0.0.3", "10.0.0.4")
	c.awaitThreeMembers()
	for _, h := range []*loadedHost{a, b} {
		s.setUp(h, 1+slices.Index(s.hosts, h), "10.0.0.3", "10.0.0.4").awaitThreeMembers()
	}

	hosts := []*loadedHost{other, a, b, c}
	s.makeKey(a)
	for step, command := range []string{"tee", "install"} {
		for _, h := range hosts {
			s.copyKey(h)
			page := s.section(h, "Changing the key")
			page.lines = page.lines[2*step:][:2]
			page.run(h, command).prints(0)
			s.restart(page, h)
			h.awaitThreeMembers()
		}
	}
	awaitWork(hosts...)
	s.expectNoGap(a)
}

func testStandaloneAndReset(t *testing.T) {
	s := newSite(t)
	a, b, c := s.install("a"), s.install("b", "STANDALONE=true").start(), s.install("c")
	awaitWork(b)
	s.makeKey(b)
	b.set("STANDALONE=")
	awaitWork(s.setUp(a, 1), s.setUp(b, 2), s.setUp(c, 3))
	b.awaitThreeMembers()
	b.awaitOutput("slots", "the newest is")

	a.loseDisk()
	c.loseDisk()
	s.setUp(a, 1)
	s.setUp(c, 3).awaitOutput("status", "members reset")
	page := s.section(b, "Most members have lost their data")
	page.take("systemctl stop")
	b.stop(syscall.SIGTERM)
	page.run(b, "members reset").prints(0)
	page.take("systemctl start")
	b.start().awaitThreeMembers()
	b.awaitOutput("status", "frozen")
	page.run(b, "thaw").prints(1, "missing")
	b.run("thaw --skip 1000").prints(0)
	awaitWork(a, b, c)
}

func testMovingIn(t *testing.T) {
	s, url := newSite(t), startEtcd(t).URLs()[0]
	old := []*loadedHost{s.install("old", "ETCD="+url).start(), s.install("older", "ETCD="+url).start()}
	awaitWork(old...)
	s.makeKey(old[0])
	member := s.install("member", "AWAIT_IMPORT=true") // one is enough to move to
	s.copyKey(member)
	member.set("JOIN="+s.network+"1", "ADVERTISE="+s.network+"1", "KEY_FILE="+filepath.Join(member.home, "cluster.key"))
	member.start().awaitOutput("status", "waits for snowflaked import")

	page := readProcedure(t, "Moving to another etcd")
	page.variables["OLD"], page.variables["NEW"] = url, s.network+"1"
	for n, line := range page.lines {
		page.lines[n] = strings.NewReplacer(`--etcd "$NEW"`, `--join "$NEW" --key-file cluster.key`, "SNOWFLAKED_ETCD=", "SNOWFLAKED_JOIN=").Replace(line)
	}
	page.run(old[0], "freeze --moving").prints(0)
	page.run(old[0], "import").prints(0)
	awaitWork(member)
	page.variables["NEW_ID"] = member.status().ClusterID
	page.each(old, func(h *loadedHost) {
		s.copyKey(h)
		h.set("ETCD=", "KEY_FILE="+filepath.Join(h.home, "cluster.key"))
		page.restart(h)
		page.run(h, "unhold --moved").prints(0)
		awaitWork(h)
	})
	awaitWork(member)
}
