package peers

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// FileName is the file of the state directory in which a host remembers the members.
	FileName   = "members"
	fileFormat = 1
	// maxLeft bounds the ids of the etcds that a host never goes back to.
	maxLeft = 32
)

// File is where a Directory remembers; statedir.File documents it.
type File interface {
	Open() (io.ReadCloser, error)
	Replace(durable bool, write func(io.Writer) error) error
}

// Directory keeps a host's connection pointed at the members that there are now. It is safe for concurrent use.
type Directory struct {
	client *Client
	secure *tls.Config
	self   Address // empty unless the host runs a member
	file   File    // nil for a command, which remembers nothing

	mu      sync.Mutex
	known   known
	latest  Hello // of a healthy member; zero while none answers
	trouble error
	conn    *etcdconn.Conn
	readID  uint64 // of the etcd that this process has last read from
	ownID   uint64 // of the host's member
}

// NewDirectory sends nothing until it is refreshed. self may be empty, and file nil.
func NewDirectory(join []Address, self Address, secure *tls.Config, file File) *Directory {
	d := &Directory{client: NewClient(secure), secure: secure, self: self, file: file}
	if file != nil {
		if reader, err := file.Open(); err == nil {
			_ = json.NewDecoder(reader).Decode(&d.known) // without it the host goes by --join
			_ = reader.Close()
		}
	}
	isKnown := func(a Address) bool {
		return slices.Contains(d.known.Join, a) || slices.Contains(d.known.Now.Voters, a)
	}
	if !slices.ContainsFunc(join, isKnown) { // the flags may now lead to another cluster
		d.known = known{Name: "the built-in cluster of " + Join(join), Left: d.known.Left}
	}
	d.known.Format, d.known.Join = fileFormat, join
	return d
}

// Backend returns the way to the cluster's etcd, for one connection.
func (d *Directory) Backend(quotaBytes int64) etcdconn.Backend {
	d.mu.Lock()
	defer d.mu.Unlock()
	return etcdconn.BuiltIn{
		Name: d.known.Name, Endpoints: d.known.endpoints(), TLS: d.secure, QuotaBytes: quotaBytes,
		PagesAt: func(url string) string { return Address(url[len("https://"):]).PeerURL() },
		Vouch:   d.vouch, Trouble: d.Trouble,
		Opened: func(conn *etcdconn.Conn) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.conn = conn
		},
	}.Backend()
}

// Run follows the members until ctx ends. It sends nothing while they stay as they are.
func (d *Directory) Run(ctx context.Context) {
	defer d.client.Close()
	for retry.Sleep(ctx, 0) {
		var hello Hello
		if !(retry.Pace{First: 100 * time.Millisecond, Most: time.Second}).Until(ctx, func() bool {
			hello, _ = d.refresh(ctx)
			return hello.Healthy
		}) {
			return
		}
		for hello.Healthy && d.accept(hello) {
			waiting, cancel := context.WithTimeout(ctx, AwaitTime+answerTime)
			hello, _ = d.client.Call(waiting, hello.Address, AwaitPath, Request{Seen: hello.Serial}) // after an error it is not healthy
			cancel()
		}
		retry.Sleep(ctx, retry.Jitter(100*time.Millisecond))
	}
}

// Refresh asks the members now. It returns an error if none has a quorum.
func (d *Directory) Refresh(ctx context.Context) error {
	d.refresh(ctx)
	return d.Trouble()
}

// refresh returns the member that knows most about the etcd which this host is to use.
func (d *Directory) refresh(ctx context.Context) (Hello, Survey) {
	d.mu.Lock()
	was := d.known
	d.mu.Unlock()
	survey := d.client.Greet(ctx, "", Union(was.Join, was.Now.Voters))
	hello, _ := survey.Best(func(h Hello) bool { return was.mayUse(h, survey) })
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case d.known.EtcdID != was.EtcdID: // another call has moved on meanwhile
	case hello.Healthy:
		d.learn(hello)
	default:
		d.latest, d.trouble = Hello{}, whyUnavailable(survey)
	}
	return hello, survey
}

// accept takes a healthy member's news of the etcd in use.
func (d *Directory) accept(hello Hello) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if hello.EtcdID != d.known.EtcdID {
		return false
	}
	d.learn(hello)
	return true
}

// learn needs the lock.
func (d *Directory) learn(hello Hello) {
	d.latest, d.trouble = hello, nil
	k, now := &d.known, voting{Voters: Voters(hello.Members), Unread: d.self != "" && d.readID != hello.EtcdID}
	for _, member := range hello.Members {
		if !member.Learner {
			now.IDs = append(now.IDs, member.ID)
		}
	}
	slices.Sort(now.IDs)
	if k.EtcdID != 0 && k.EtcdID != hello.EtcdID {
		k.Left, k.Before, k.Now = append(k.Left[max(len(k.Left)-maxLeft, 0):], k.EtcdID), k.Now, voting{}
	}
	now.Self = slices.ContainsFunc(hello.Members, func(m Member) bool {
		stillVotes := k.Now.Self && slices.Contains(k.Now.IDs, m.ID)
		return m.Address == d.self && !m.Learner && (m.Healthy && m.ID == d.ownID || stillVotes)
	})
	if reflect.DeepEqual(now, k.Now) && slices.Equal(hello.Importing, k.Importing) {
		return
	}
	if k.Now.Self && !now.Self {
		k.Before.Self = false
	}
	if k.EtcdID, k.Now, k.Importing = hello.EtcdID, now, hello.Importing; d.conn != nil {
		d.conn.SetEndpoints(k.endpoints())
	}
	go d.store() // a disk that hangs must not hold up the host
}

// NoteOwnID tells the host's member from a spare that has taken its address.
func (d *Directory) NoteOwnID(id uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ownID = id; d.latest.Healthy {
		d.learn(d.latest)
	}
}

// NoteRead is for when the daemon has examined an etcd, and so knows what that has done with its member's vote.
func (d *Directory) NoteRead(etcdID uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.readID = etcdID; d.known.EtcdID == etcdID && d.known.Now.Unread {
		d.known.Now.Unread = false
		go d.store()
	}
}

var storing sync.Mutex

func (d *Directory) store() {
	if d.file == nil {
		return
	}
	storing.Lock()
	defer storing.Unlock()
	d.mu.Lock()
	k := d.known
	d.mu.Unlock()
	_ = d.file.Replace(true, func(to io.Writer) error { return json.NewEncoder(to).Encode(k) }) // the next process then knows an older list
}

func whyUnavailable(survey Survey) error {
	if err := survey.Mismatch(); err != nil {
		return err
	}
	for _, hello := range survey.All() {
		if hello.Waiting != "" && !hello.Removed {
			return fmt.Errorf("member %s %s", hello.Address, hello.Waiting)
		}
	}
	if len(survey.Hellos) > 0 {
		return errors.New("its members answer as an etcd that this host has left, or too few of them do; see: snowflaked members")
	}
	return errors.New("none of its members answers; start the hosts of --join with --advertise, and open both of their ports")
}

// Trouble says why no member could be used when they were last asked, or is nil.
func (d *Directory) Trouble() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.trouble
}

func (d *Directory) vouch(ctx context.Context, etcdID uint64) error {
	if hello, _ := d.refresh(ctx); hello.EtcdID != etcdID {
		return fmt.Errorf("etcd %x is not the one that the members of the built-in cluster now agree on; see: snowflaked members", etcdID)
	}
	return nil
}

// Count returns how many members vote, and how many of them were healthy when this host last heard.
func (d *Directory) Count() api.MemberCount {
	d.mu.Lock()
	defer d.mu.Unlock()
	count := api.MemberCount{Voters: len(d.known.Now.Voters)}
	for _, member := range d.latest.Members {
		if member.Healthy {
			count.Healthy++
		}
	}
	return count
}

// Importing returns the members whose numbers have yet to reach the cluster. It is not known until one has answered.
func (d *Directory) Importing() (members []Address, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.known.Importing, d.known.EtcdID != 0
}

// AsVoter returns the zero Voter unless the host's member voted in the etcd before this one, and the daemon read from that.
func (d *Directory) AsVoter() record.Voter {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.known
	if !k.Before.Self || k.Before.Unread || len(k.Left) == 0 {
		return record.Voter{}
	}
	return record.Voter{Address: string(d.self), EtcdID: k.Left[len(k.Left)-1], Voters: fmt.Sprint(k.Before.IDs), Count: max(len(k.Before.Voters), len(k.Now.Voters))}
}

// Endpoints returns the URLs of the members that vote.
func (d *Directory) Endpoints() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.known.endpoints()
}
