package member

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/server/v3/etcdserver"

	"snowflaked/registry/embedded"
	"snowflaked/registry/embedded/peers"
)

const (
	starting = "is starting"
	// heardFor is how long a member that has called counts as there.
	heardFor = 30 * time.Second
)

// process is the member. It starts etcd's server once, and ends to start it again.
type process struct {
	Config
	log     hclog.Logger
	folders folders
	news    io.Writer
	secure  *tls.Config
	client  *peers.Client
	etcd    *embedded.Server
	running atomic.Pointer[running]
	// defragmenting makes it unhealthy, so that the leader asks no other meanwhile.
	defragmenting atomic.Bool
	restoring     atomic.Bool
	// changing lets the leader change one member at a time.
	changing sync.Mutex

	mu       sync.Mutex
	state    state
	listened time.Time // since when
	heard    map[peers.Address]time.Time
	survey   peers.Survey
	waiting  string
	// importing is what each member said last, so that it holds while that one is away.
	importing map[peers.Address]bool
	// chosenID is set from when it decides to found or join an etcd.
	chosenID            uint64
	healthy, fragmented bool
	defragmentedAt      time.Time
	said                peers.Hello
	changed             chan struct{}
}

// Run is the main function of the member's process.
func Run(newLogger func(level hclog.Level, asJSON bool) hclog.Logger, diskAt func(path string) Disk) error {
	// The daemon needs etcd until it has released its slots, and a terminal or a service manager signals both at once.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	p := &process{news: os.Stdout, heard: map[peers.Address]time.Time{}, waiting: starting, changed: make(chan struct{})}
	orders := json.NewDecoder(os.Stdin)
	if err := orders.Decode(&p.Config); err != nil {
		return fmt.Errorf("only snowflaked serve runs this: %w", err)
	}
	p.importing = map[peers.Address]bool{p.Address: p.Importing}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		for word := ""; orders.Decode(&word) == nil; {
			if word == stopWord {
				stop()
			}
			p.mu.Lock()
			p.importing[p.Address] = p.importing[p.Address] && word != importedWord
			p.mu.Unlock()
		}
		os.Exit(0) // the daemon is gone, and with it the lock on the state directory
	}()
	p.log, p.folders, p.said.Serial = newLogger(p.LogLevel, p.LogJSON).Named("member"), folders{diskAt(p.StateDir)}, time.Now().UnixNano()
	p.said.Process = rand.Text()
	err := p.open()
	if err == nil {
		err = p.run(ctx)
	}
	if err != nil && ctx.Err() == nil {
		p.log.Error(err.Error())
		os.Exit(1)
	}
	return nil
}

func (p *process) open() (err error) {
	if p.state, err = p.folders.read(); err != nil {
		return err
	}
	credentials, err := p.Keys.Issue(p.Address.Host())
	if err != nil {
		return err
	}
	p.secure, err = credentials.TLS()
	p.client, p.etcd = peers.NewClient(p.secure), embedded.New(p.folders.data(), p.QuotaBytes, p.log)
	p.etcd.KeepHistoryFor(p.ExportingFolder)
	// Raft's transport takes only files.
	return errors.Join(err, credentials.Write(p.folders.certificates()))
}

func (p *process) stored() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// store changes the state durably, and only then tells others. It is for the main goroutine alone.
func (p *process) store(change func(*state)) error {
	before := p.stored()
	after := before
	if change(&after); reflect.DeepEqual(before, after) {
		return nil
	}
	if err := p.folders.write(after); err != nil {
		return fmt.Errorf("cannot write to %s: %w", p.StateDir, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = after
	return nil
}

// wait tells the daemon and the other hosts why the member does not vote. An empty reason means that it does.
func (p *process) wait(format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	p.mu.Lock()
	isNews, id := reason != p.waiting, p.state.Data.MemberID
	p.waiting, p.healthy = reason, reason == ""
	p.mu.Unlock()
	if isNews {
		fmt.Fprintln(p.news, id, reason)
		p.log.Info("this member " + cmp.Or(reason, "is healthy"))
		p.hello("")
	}
}

// knows needs the lock.
func (p *process) knows() []peers.Address {
	maps.DeleteFunc(p.heard, func(_ peers.Address, at time.Time) bool { return time.Since(at) > heardFor })
	return peers.Union(p.Join, p.state.Peers, slices.Collect(maps.Keys(p.heard)))
}

// greet calls every address that it knows, and takes over what they know of older generations.
func (p *process) greet(ctx context.Context) (peers.Survey, error) {
	p.mu.Lock()
	addresses := p.knows()
	p.mu.Unlock()
	survey := p.client.Greet(ctx, p.Address, addresses)
	p.mu.Lock()
	p.survey = survey
	for _, hello := range survey.Hellos {
		if hello.Address != p.Address {
			p.importing[hello.Address] = slices.Contains(hello.Importing, hello.Address)
		}
	}
	p.mu.Unlock()
	return survey, p.store(func(s *state) {
		for _, hello := range survey.Hellos {
			s.Superseded = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Superseded, hello.Superseded))))
		}
	})
}

// hello notes the caller, if it is a member, and says how this one is. The channel is closed once that changes.
// A member that is about to found holds the same lock, so either it hears the caller or the caller hears of its data.
func (p *process) hello(from peers.Address) (peers.Hello, <-chan struct{}) {
	var members []peers.Member
	var hasLeader, leads bool
	if running := p.running.Load(); running != nil {
		members, hasLeader, leads = membersOf(running.server), running.server.Lead() != 0, isLeader(running.server)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if from != "" {
		p.heard[from] = time.Now()
	}
	data := p.state.Data
	hello := peers.Hello{
		Address: p.Address, Process: p.said.Process, Serial: p.said.Serial, Version: p.Version, Join: p.Join, Knows: peers.Union(p.Join, p.state.Peers), Waiting: p.waiting,
		HasData: p.state.hasData() || p.chosenID != 0, Doubted: data.Doubted, Removed: data.Removed,
		EtcdID: data.EtcdID, MemberID: max(data.MemberID, p.chosenID), Superseded: p.state.Superseded, Resetting: data.Reset == resetAsked, Restoring: p.restoring.Load(),
		Healthy: p.healthy && hasLeader && !p.defragmenting.Load(), Leader: p.healthy && leads, Fragmented: p.fragmented,
	}
	if !hello.Healthy { // until there is an etcd, those that have called are all that is known of them
		hello.Knows = p.knows()
	}
	for _, address := range peers.Union(hello.Knows, []peers.Address{p.Address}) {
		if p.importing[address] {
			hello.Importing = append(hello.Importing, address)
		}
	}
	if p.state.hasData() {
		hello.Members = members
	}
	for n, member := range hello.Members {
		other := p.survey.Hellos[member.Address]
		if member.ID == hello.MemberID {
			other = hello
		}
		hello.Members[n].Healthy = other.Healthy && other.MemberID == member.ID && !member.Learner
	}
	if !reflect.DeepEqual(hello, p.said) {
		hello.Serial++
		close(p.changed)
		p.said, p.changed = hello, make(chan struct{})
	}
	return hello, p.changed
}

func membersOf(server *etcdserver.EtcdServer) (members []peers.Member) {
	for _, member := range server.Cluster().Members() {
		members = append(members, peers.Member{Address: peers.OfPeerURL(member.PeerURLs[0]), ID: uint64(member.ID), Learner: member.IsLearner})
	}
	return members
}

func isLeader(server *etcdserver.EtcdServer) bool { return server.Leader() == server.MemberID() }
