//go:build containers

package containertest

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"snowflaked/api"
)

var reschedules = flag.Int("reschedules", 1000, "how often a sidecar's pod is replaced")

// With these, a daemon that failed to free or resume its slot would leave the next one none.
var oneSlot = []string{"SNOWFLAKED_DATACENTER=0", "SNOWFLAKED_WORKER=0"}

func parseID(t *testing.T, text string) api.ID {
	t.Helper()
	id, err := api.ParseID(text)
	must(t, err)
	return id
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// ascending returns a function that checks each ID against the one before.
func ascending(t *testing.T) func(api.ID) {
	var last api.ID
	return func(id api.ID) {
		t.Helper()
		if id <= last {
			t.Fatalf("%d came after %d", id, last)
		}
		last = id
	}
}

func TestTheDaemonSetServesItsGroupOnceEtcdAnswers(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		// On a new node an application may come first, and have the kubelet make the directory.
		app := s.schedule(readManifest(t, "client")).container("app")
		daemon := s.schedule(readManifest(t, "daemonset")).launch()
		eventually(t, "a live pod", daemon.live)
		failsWith(t, daemon.ready(), "503")

		s.startEtcd()
		daemon.awaitReady()
		parseID(t, s.mustRun(app))
		if slots := daemon.takenSlots(); len(slots) != 1 || slots[0].Host != "node-1" {
			t.Errorf("got %+v, want one slot in the node's name", slots)
		}
		app.user.Groups = nil
		_, err := s.run(app)
		failsWith(t, err, "permission denied")
		if log := daemon.daemon.output(); strings.Contains(log, "match no flag") {
			t.Error(log)
		}
	})
}

func TestTheDaemonSetKeepsOneSlotHoweverItsPodsEnd(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		etcd, m, check := s.startEtcd(), readManifest(t, "daemonset"), ascending(t)
		p := s.schedule(m, oneSlot...).launch().awaitReady()
		replace := func(end func(*pod)) {
			end(p)
			p = s.schedule(m, oneSlot...).launch().awaitReady()
			check(p.draw())
		}
		for range 20 {
			replace((*pod).delete)
			replace((*pod).kill)
		}
		etcd.kill()
		replace((*pod).kill)
		replace((*pod).delete)
		eventually(t, "a live pod", p.live)
	})
}

func TestTheServiceWantsTLSAndAPassword(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		s.startEtcd()
		m := readManifest(t, "tcp")
		p := s.schedule(m).launch().awaitReady()
		service := m.find(t, "Service", "snowflaked")
		certificate, err := os.ReadFile(filepath.Join(*built, "tls.crt"))
		must(t, err)
		secure := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: service.Metadata.Name + "." + service.Metadata.Namespace + ".svc"}
		secure.RootCAs.AppendCertsFromPEM(certificate)
		options := redis.Options{Addr: p.address(service.Spec.Ports[0].TargetPort), TLSConfig: secure}
		failsWith(t, nextOverTCP(t, options), "NOAUTH")
		options.Username, options.Password = "orders", "a-password"
		must(t, nextOverTCP(t, options))

		app := s.schedule(readManifest(t, "client")).container("app")
		parseID(t, s.mustRun(app))
		_, err = s.run(app, "snowflaked", "counter", "incr", "orders:1")
		failsWith(t, err, "NOPERM")
	})
}

func nextOverTCP(t *testing.T, options redis.Options) error {
	options.ReadTimeout, options.DialTimeout = patience, patience
	daemon := redis.NewClient(&options)
	defer daemon.Close()
	_, err := daemon.Do(t.Context(), "NEXTID").Int64()
	return err
}

func TestASidecarResumesItsSlotAndALostPodKeepsItTwoMinutesAtMost(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		s.startEtcd()
		p, check := s.schedule(readManifest(t, "sidecar")), ascending(t)
		for range 5 {
			p.launch().awaitReady()
			eventually(t, "a live pod", p.live)
			check(parseID(t, s.mustRun(p.container("app"))))
			p.kill()
		}
		if slots := p.takenSlots(); len(slots) != 1 || time.Until(*slots[0].Until) > 2*time.Minute {
			t.Errorf("got %+v at %s", slots, time.Now())
		}
	})
}

// reschedule runs one sidecar after another, each with empty volumes, and then waits for all slots to be free.
func reschedule(s *sandbox, end func(*pod), settings ...string) {
	s.startEtcd()
	m, seen := readManifest(s.t, "sidecar"), map[api.ID]bool{}
	for range *reschedules {
		p := s.schedule(m, settings...).launch().awaitReady()
		seen[p.draw()] = true
		end(p)
	}
	if len(seen) != *reschedules {
		s.t.Errorf("%d pods drew %d different IDs", *reschedules, len(seen))
	}
	eventually(s.t, "free slots", func() error {
		if slots := s.schedule(m).takenSlots(); len(slots) > 0 {
			return fmt.Errorf("%d are taken", len(slots))
		}
		return nil
	})
}

func TestSidecarsThatStopNeedOneSlotBetweenThem(t *testing.T) {
	inSandbox(t, func(s *sandbox) { reschedule(s, (*pod).delete, oneSlot...) })
}

// The default 1,024 slots would outlast these kills even if none came back, so the cluster
// is cut to 64 slots, and the reserve from two minutes to two seconds.
func TestSidecarsThatAreKilledGiveTheirSlotsBack(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		reschedule(s, (*pod).kill, "SNOWFLAKED_DATACENTER=0-1", "SNOWFLAKED_RESERVE=2s", "SNOWFLAKED_LEASE_TTL=2s")
	})
}
