package main_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

// builtInFleet is a loaded fleet that runs its own etcd.
type builtInFleet struct {
	*loadedFleet
	keyFile string
	members []*loadedHost
}

// memberAddress has two free ports, below those that the kernel hands out.
func memberAddress() string {
	for {
		port := 10000 + 2*rand.N(10000)
		first, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			continue
		}
		second, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+1))
		if _ = first.Close(); err == nil {
			_ = second.Close()
			return first.Addr().String()
		}
	}
}

func newKeyFile(u *user) string {
	path := filepath.Join(u.home, fmt.Sprint("key", rand.Int()))
	must(u.t, os.WriteFile(path, []byte(u.run("keygen").prints(0).stdout), 0o600))
	return path
}

// newBuiltInFleet prepares members that all name each other, the lowest address first.
func newBuiltInFleet(t *testing.T, members int) *builtInFleet {
	f := &builtInFleet{loadedFleet: newLoadedFleet(t), keyFile: newKeyFile(newUser(t))}
	f.pause = 100 * time.Millisecond
	for range members {
		f.addMember()
	}
	slices.SortFunc(f.members, func(a, b *loadedHost) int { return strings.Compare(a.address(), b.address()) })
	for _, member := range f.members {
		member.set("JOIN=" + addressesOf(f.members))
	}
	return f
}

func (f *builtInFleet) addHost(name string) *loadedHost {
	h := f.host(name, "KEY_FILE="+f.keyFile, "JOIN="+addressesOf(f.members), "WORKER=0-31")
	h.set("STATE_DIR=" + h.stateDir())
	return h
}

func (f *builtInFleet) addMember() *loadedHost {
	h := f.addHost(fmt.Sprint("member", len(f.members)))
	h.set("ADVERTISE=" + memberAddress())
	f.members = append(f.members, h)
	return h
}

func (h *loadedHost) address() string  { return h.settings["SNOWFLAKED_ADVERTISE"] }
func (h *loadedHost) stateDir() string { return filepath.Join(h.home, "state") }

func addressesOf(members []*loadedHost) string {
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, member.address())
	}
	slices.Sort(addresses)
	return strings.Join(addresses, ",")
}

func (f *builtInFleet) startAll() {
	for _, h := range f.hosts {
		h.start()
	}
	f.awaitWhole()
}

// awaitWhole waits until the members are the only ones, all healthy, and every host works.
func (f *builtInFleet) awaitWhole() (leader *loadedHost) {
	f.t.Helper()
	daemontest.Eventually(f.t, "healthy members", func() error {
		time.Sleep(200 * time.Millisecond)
		result := f.hosts[0].run("members --json --join " + addressesOf(f.members) + " --key-file " + f.members[0].settings["SNOWFLAKED_KEY_FILE"])
		var listed []api.Member
		_ = json.Unmarshal([]byte(result.stdout), &listed) // else there are none
		var healthy []string
		leader = nil
		for _, member := range listed {
			if n := slices.IndexFunc(f.members, func(h *loadedHost) bool { return h.address() == member.Address }); member.Healthy && n >= 0 {
				if healthy = append(healthy, member.Address); member.Leader {
					leader = f.members[n]
				}
			}
		}
		if strings.Join(healthy, ",") != addressesOf(f.members) || len(listed) != len(healthy) || leader == nil {
			return fmt.Errorf("%s%s", result.stdout, result.stderr)
		}
		return nil
	})
	awaitWork(f.hosts...)
	return leader
}

// lose kills hosts together, and deletes a part of their state directories.
func lose(part string, hosts ...*loadedHost) {
	for _, h := range hosts { // first, since a request would wait out each election
		h.stopLoad()
	}
	for _, h := range hosts {
		_ = h.daemon.Process.Kill() // stop waits for it
	}
	for _, h := range hosts {
		h.stop(syscall.SIGKILL)
	}
	for _, h := range hosts {
		must(h.t, os.RemoveAll(filepath.Join(h.stateDir(), part)))
	}
}

// awaitOwnBackup returns once the host keeps a backup, and has confirmed it.
func (h *loadedHost) awaitOwnBackup() {
	h.t.Helper()
	daemontest.Eventually(h.t, "a backup on "+h.name, func() error {
		time.Sleep(200 * time.Millisecond)
		var status api.Status
		result := h.run("status --json")
		_ = json.Unmarshal([]byte(result.stdout), &status) // else there are none
		if !slices.ContainsFunc(status.Backups, func(b api.Backup) bool { return b.Host == h.name && b.ConfirmedAt != nil }) {
			return fmt.Errorf("%s%s", result.stdout, result.stderr)
		}
		return nil
	})
}

// logged counts a text in the logs of the hosts' present daemons.
func logged(text string, hosts ...*loadedHost) (times int) {
	for _, h := range hosts {
		times += strings.Count(h.daemon.log.String(), text)
	}
	return times
}

func (h *loadedHost) awaitLog(text string) {
	h.t.Helper()
	daemontest.Eventually(h.t, fmt.Sprintf("%q in the log of %s", text, h.name), func() error {
		if logged(text, h) == 0 {
			return os.ErrNotExist
		}
		return nil
	})
}
