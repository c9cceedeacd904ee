package main_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

// loadedFleet is real daemons, each with a client that keeps drawing IDs, counts and sequence numbers.
// The test fails if a number comes twice, two hosts use a slot at once, or a host that has issued refuses an ID.
type loadedFleet struct {
	t     *testing.T
	hosts []*loadedHost
	pause time.Duration // between a client's rounds
	// strict, if set, also fails the test for a refused count or sequence number.
	strict atomic.Pointer[daemontest.Stalls]
	// uncertain counts the increments that may have been applied.
	uncertain atomic.Int64

	mu      sync.Mutex
	numbers map[string]map[int64]string // who got each number, by kind
	uses    map[api.Slot]map[*loadedHost][2]time.Time
}

func newLoadedFleet(t *testing.T) *loadedFleet {
	return &loadedFleet{
		t: t, pause: 50 * time.Millisecond, uses: map[api.Slot]map[*loadedHost][2]time.Time{},
		numbers: map[string]map[int64]string{"ID": {}, "count": {}, "sequence number": {}},
	}
}

func startEtcd(t *testing.T) *etcdtest.Cluster {
	return etcdtest.Start(t, 1, func(config *embed.Config) { config.UnsafeNoFsync = true })
}

type loadedHost struct {
	*user
	fleet         *loadedFleet
	name, program string
	settings      map[string]string // as in the service's environment file
	daemon        process
	stopLoad      func()
	// ids counts the IDs that the host gave, and rounds the times that it gave a count and sequence numbers too.
	ids, rounds atomic.Int64
	// strict is as the fleet's, for this host alone.
	strict atomic.Pointer[daemontest.Stalls]
}

// host prepares a host. There are few slots, so that a missing protection shows.
func (f *loadedFleet) host(name string, settings ...string) *loadedHost {
	h := &loadedHost{user: newUser(f.t), fleet: f, name: name, program: binary, settings: map[string]string{}}
	h.set("HOST_NAME="+name, "MEMORY_DIR="+h.home, "LEASE_TTL=2s", "DATACENTER=0", "WORKER=0-7")
	h.set(settings...)
	f.hosts = append(f.hosts, h)
	return h
}

func (h *loadedHost) set(settings ...string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		h.settings["SNOWFLAKED_"+name] = value
	}
}

func (h *loadedHost) launch() process {
	var variables []string
	for name, value := range h.settings {
		variables = append(variables, name+"="+value)
	}
	return h.with(variables...).spawn(h.program, "serve")
}

// start starts the daemon and its load, without waiting for either.
func (h *loadedHost) start() *loadedHost {
	h.daemon = h.launch()
	return h.startLoad()
}

func (h *loadedHost) startLoad() *loadedHost {
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() { h.load(ctx) })
	h.stopLoad = func() { cancel(); worker.Wait() }
	h.t.Cleanup(h.stopLoad)
	return h
}

func (h *loadedHost) stop(signal syscall.Signal) {
	h.stopLoad()
	if code := h.daemon.end(signal); signal == syscall.SIGTERM && code != 0 {
		h.t.Errorf("%s exited with %d", h.name, code)
	}
}

func (h *loadedHost) restart() {
	h.stop(syscall.SIGTERM)
	h.start()
}

// load makes each request once, so that no retry hides a refusal.
func (h *loadedHost) load(running context.Context) {
	const block = 20
	ctx, fleet := context.WithoutCancel(running), h.fleet
	daemon := client.New(client.Options{Socket: h.socket, Patience: -1, Timeout: time.Minute})
	defer daemon.Close()
	for issued := false; running.Err() == nil; time.Sleep(fleet.pause) {
		id, err := daemon.Next(ctx)
		if err != nil {
			if issued && h.settings["SNOWFLAKED_RESERVE"] == "" { // a busy machine can outlast a short one
				h.t.Errorf("%s refused an ID: %v", h.name, err)
			}
			issued = false
			continue
		}
		issued = true
		fleet.noteID(h, id)
		h.ids.Add(1)

		sentAt := time.Now()
		count, countErr := daemon.Incr(ctx, "orders")
		if countErr == nil {
			fleet.note(h, "count", count)
		} else if errors.Is(countErr, api.Uncertain) {
			fleet.uncertain.Add(1)
		}
		numbers, err := daemon.NextSeqN(ctx, "tickets", block)
		fleet.note(h, "sequence number", numbers...)
		if err = errors.Join(countErr, err); err == nil {
			h.rounds.Add(1)
		} else if strict := cmp.Or(h.strict.Load(), fleet.strict.Load()); strict != nil {
			strict.Failed(sentAt, "a request to "+h.name, err)
		}
	}
}

func (f *loadedFleet) note(h *loadedHost, kind string, numbers ...int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, number := range numbers {
		if first, seen := f.numbers[kind][number]; seen && !f.t.Failed() {
			f.t.Errorf("%s %d came from %s and again from %s", kind, number, first, h.name)
		}
		f.numbers[kind][number] = h.name
	}
}

// noteID also keeps each host's first and last use of a slot, since two hosts in one slot seldom hit the same tick.
func (f *loadedFleet) noteID(h *loadedHost, id api.ID) {
	f.note(h, "ID", int64(id))
	parts, _ := api.DefaultLayout().Decode(id) // it fails only for a negative ID
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.uses[parts.Slot] == nil {
		f.uses[parts.Slot] = map[*loadedHost][2]time.Time{}
	}
	uses := f.uses[parts.Slot]
	use, used := uses[h]
	if use[1] = parts.Time(); !used {
		use[0] = use[1]
	}
	uses[h] = use
	for other, theirs := range uses {
		if other != h && !theirs[0].After(use[1]) && !use[0].After(theirs[1]) && !f.t.Failed() {
			f.t.Errorf("%s and %s used slot %s at the same time", h.name, other.name, parts.Slot)
		}
	}
}

func (f *loadedFleet) counts() map[int64]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.numbers["count"])
}

// expectNoGap ends the load, and compares the counter with the increments that were answered.
func (f *loadedFleet) expectNoGap(h *loadedHost) {
	f.t.Helper()
	for _, h := range f.hosts {
		h.stopLoad()
	}
	stored, err := strconv.ParseInt(strings.TrimSpace(h.run("counter get orders").stdout), 10, 64)
	must(f.t, err)
	if answered := int64(len(f.counts())); stored < answered || stored > answered+f.uncertain.Load() {
		f.t.Errorf("%d increments were answered and %d were uncertain, but the counter is %d", answered, f.uncertain.Load(), stored)
	}
}

func awaitMore(t testing.TB, what string, count *atomic.Int64) {
	t.Helper()
	least := count.Load() + 5
	daemontest.Eventually(t, what, func() error {
		if count.Load() < least {
			return errors.New("too few so far")
		}
		return nil
	})
}

// awaitWork waits until each host has given more of everything.
func awaitWork(hosts ...*loadedHost) {
	for _, h := range hosts {
		h.t.Helper()
		awaitMore(h.t, "numbers from "+h.name, &h.rounds)
	}
}

func awaitIDs(hosts ...*loadedHost) {
	for _, h := range hosts {
		h.t.Helper()
		awaitMore(h.t, "IDs from "+h.name, &h.ids)
	}
}

// awaitOutput repeats a command until it prints the text.
func (u *user) awaitOutput(args, text string) {
	u.t.Helper()
	daemontest.Eventually(u.t, fmt.Sprintf("%q from %s", text, args), func() error {
		time.Sleep(200 * time.Millisecond)
		if result := u.run(args); !strings.Contains(result.stdout+result.stderr, text) {
			return errors.New(result.stdout + result.stderr)
		}
		return nil
	})
}
