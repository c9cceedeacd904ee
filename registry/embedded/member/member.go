// Package member runs a host's member of the built-in cluster.
//
// etcd ends its process on a full disk, on damaged data and on some of Raft's findings. So the member is a
// child process, which the daemon starts again and again, and the host issues IDs whatever becomes of it.
//
// Only Raft decides what is written. These rules decide who takes part in it:
//
//  1. A member founds an etcd only if it has listened for a while, every address that anybody knows answers,
//     none has data, and its own is the lowest.
//  2. Any other member with no data joins as a learner under a new id. No id ever comes back with less data than it had.
//  3. So data that may be a copy, or that belongs to another address, is never voted with. It is set aside once the others have a leader.
//     So is an etcd of one member, if another that works lists that member.
//  4. A reset makes a new etcd, with a new id, from one member's data. Whoever hears of it sets the data of the old one aside.
package member

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/retry"
)

// Argument makes the binary call Run.
const Argument = "run-member"

const (
	// stopPatience is for handing over the leadership.
	stopPatience = 3 * time.Second
	// A process that fails sooner than steadyTime counts towards maxFailures, after which its data is taken for damaged.
	steadyTime  = 30 * time.Second
	maxFailures = 3
)

const stopWord, importedWord = "stop", "imported"

// Config is all that the member's process is told. It goes through a pipe, as it holds the keys.
type Config struct {
	Address    peers.Address
	Join       []peers.Address
	Keys       clusterkey.Keys
	StateDir   string
	QuotaBytes int64
	// ExportingFolder has a key while an export needs etcd's history.
	ExportingFolder string
	Version         string
	LogLevel        hclog.Level
	LogJSON         bool
	// Importing is set until the host has brought in the numbers of its time alone.
	Importing bool
	// Failures is how many processes in a row have failed.
	Failures int
}

// CheckAddress returns an error if a new member could not listen at its address. It changes nothing.
// One that has been a member there keeps trying instead, so that its host issues IDs meanwhile.
func (c Config) CheckAddress(ctx context.Context, disk Disk) (err error) {
	if state, _ := (folders{disk}).read(); state.Address == c.Address {
		return nil
	}
	const lookUpTime = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupHost(ctx, c.Address.Host()) // a name may get its address later
	if len(ips) > 0 && !slices.ContainsFunc(ips, func(ip string) bool { return tryToListen(net.JoinHostPort(ip, "0")) == nil }) {
		return fmt.Errorf("--advertise: %s is not an address of this machine; give the one at which the other hosts reach it", c.Address.Host())
	}
	// The member of a daemon that was just killed may still be ending.
	retry.Pace{First: 10 * time.Millisecond, Most: 200 * time.Millisecond}.Until(ctx, func() bool {
		err = errors.Join(tryToListen(listenAddress(c.Address, 0)), tryToListen(listenAddress(c.Address, 1)))
		return !errors.Is(err, syscall.EADDRINUSE)
	})
	if err != nil {
		return fmt.Errorf("--advertise: a member needs ports %d and %d: %w", c.Address.Port(), c.Address.Port()+1, err)
	}
	return nil
}

func tryToListen(address string) error {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		_ = listener.Close()
	}
	return err
}

// listenAddress is every interface for a name, whose address may change or be a loopback one on its own host.
func listenAddress(address peers.Address, portOffset int) string {
	host := address.Host()
	if net.ParseIP(host) == nil && host != "localhost" {
		host = ""
	}
	return net.JoinHostPort(host, fmt.Sprint(address.Port()+portOffset))
}

// Supervisor keeps the member's process running.
type Supervisor struct {
	config  Config
	log     hclog.Logger
	noteID  func(uint64)
	waiting atomic.Pointer[string]
	// importing ends when the import does.
	importing context.Context
}

// NewSupervisor starts nothing until Run. The caller must hold the state directory's lock. noteID is told the member's id, or 0.
func NewSupervisor(config Config, log hclog.Logger, noteID func(uint64)) *Supervisor {
	s := &Supervisor{config: config, log: log, noteID: noteID}
	s.waiting.Store(new(""))
	return s
}

// BeginImport keeps every host from counting until end is called. It must come before Run.
func (s *Supervisor) BeginImport() (end func()) {
	s.importing, end = context.WithCancel(context.Background())
	return end
}

// Waiting says why the member does not vote. It is empty while it does, and for its first moments.
func (s *Supervisor) Waiting() string { return *s.waiting.Load() }

// Run returns once ctx has ended and the member has stopped.
func (s *Supervisor) Run(ctx context.Context) {
	runtime.LockOSThread() // the process is killed when the thread that started it ends
	defer runtime.UnlockOSThread()
	for config, ends := s.config, 0; ; {
		start := time.Now()
		err := s.runOnce(ctx, config)
		if ctx.Err() != nil {
			return
		}
		if err == nil || time.Since(start) > steadyTime {
			config.Failures, ends = 0, 0
		}
		if err != nil {
			if ends++; isOwnExit(err) {
				config.Failures++
			}
			s.log.Error("this host's member of etcd has failed, and will be started again", "cause", err.Error())
			s.waiting.Store(new("has failed, and will be started again; see this host's log"))
		}
		if !retry.Sleep(ctx, retry.Jitter(100*time.Millisecond<<min(ends, 7))) {
			return
		}
	}
}

// isOwnExit is false for a process that was killed, which says nothing of its data.
func isOwnExit(err error) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.Exited()
}

// runOnce sends the settings and later single words. The process ends at once if the pipe closes.
func (s *Supervisor) runOnce(ctx context.Context, config Config) error {
	command := ownCommand(ctx, Argument)
	orders, err := command.StdinPipe()
	if err != nil {
		return err
	}
	news, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	send := func(word string) error { return json.NewEncoder(orders).Encode(word) }
	command.Stderr, command.WaitDelay, command.Cancel = os.Stderr, stopPatience, func() error { return send(stopWord) }
	if err := command.Start(); err != nil {
		return err
	}
	config.Importing = s.importing != nil && s.importing.Err() == nil
	_ = json.NewEncoder(orders).Encode(config) // Wait tells of a process that has ended
	if config.Importing {
		defer context.AfterFunc(s.importing, func() { _ = send(importedWord) })()
	}
	for lines := bufio.NewScanner(news); lines.Scan(); {
		word, reason, _ := strings.Cut(lines.Text(), " ")
		if id, err := strconv.ParseUint(word, 10, 64); err == nil { // not the further lines of a reason
			s.waiting.Store(&reason)
			s.noteID(id)
		}
	}
	return command.Wait()
}
