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

// known is what a host remembers of the members.
type known struct {
	Format int `json:"format"`
	// Name stays as --join is edited, since a host takes another name for another cluster.
	Name      string    `json:"name"`
	Join      []Address `json:"join"`
	EtcdID    uint64    `json:"etcd_id"`
	Now       voting    `json:"now"`
	Importing []Address `json:"importing,omitempty"`
	// Left lists the etcds that the host has left, and Before is how the last of them voted.
	Left   []uint64 `json:"left,omitempty"`
	Before voting   `json:"before,omitzero"`
}

type voting struct {
	Voters []Address `json:"voters"`
	// Self is set if this host's own member was seen to be one of them.
	Self bool `json:"self,omitempty"`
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

func (k known) endpoints() (urls []string) {
	addresses := k.Now.Voters
	if len(addresses) == 0 {
		addresses = k.Join
	}
	for _, address := range addresses {
		urls = append(urls, address.ClientURL())
	}
	return urls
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

// mayUse reports whether a host may use a member's etcd.
//
// Of two, a new host takes the one with more members. It never goes back to one that it has left. It leaves the one that it knows only for a later generation,
// or once most of that one's members answer without its data and none answers with it.
func (k known) mayUse(hello Hello, survey Survey) bool {
	switch {
	case slices.Contains(k.Left, hello.EtcdID):
		return false
	case k.EtcdID == 0:
		return !slices.ContainsFunc(survey.All(), func(rival Hello) bool {
			return rival.Healthy && rival.EtcdID != hello.EtcdID && !survey.IsSuperseded(rival.EtcdID) &&
				len(survey.WithData(rival.EtcdID)) >= len(survey.WithData(hello.EtcdID))
		})
	case hello.EtcdID == k.EtcdID || slices.Contains(hello.Superseded, k.EtcdID):
		return true
	}
	answering := slices.DeleteFunc(slices.Clone(k.Now.Voters), func(voter Address) bool { return survey.Silent[voter] != nil })
	stillThere := slices.ContainsFunc(survey.All(), func(h Hello) bool { return h.HasData && h.EtcdID == k.EtcdID })
	return 2*len(answering) > len(k.Now.Voters) && !stillThere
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
	k, now := &d.known, voting{Voters: Voters(hello.Members)}
	if k.EtcdID != 0 && k.EtcdID != hello.EtcdID {
		k.Left, k.Before, k.Now = append(k.Left[max(len(k.Left)-maxLeft, 0):], k.EtcdID), k.Now, voting{}
	}
	now.Self = slices.ContainsFunc(hello.Members, func(m Member) bool { return m.Address == d.self && !m.Learner && (m.Healthy || k.Now.Self) })
	if reflect.DeepEqual(now, k.Now) && slices.Equal(hello.Importing, k.Importing) {
		return
	}
	if k.Now.Self && !now.Self {
		k.Before.Self = false
	}
	if k.EtcdID, k.Now, k.Importing = hello.EtcdID, now, hello.Importing; d.conn != nil {
		d.conn.SetEndpoints(k.endpoints())
	}
	if d.file != nil {
		go d.store() // a disk that hangs must not hold up the host
	}
}

var storing sync.Mutex

func (d *Directory) store() {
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

// AsVoter returns the address of the host's member if it voted in the etcd before this one, and how many did or do.
func (d *Directory) AsVoter() (address string, voters int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.known.Before.Self {
		return "", 0
	}
	return string(d.self), max(len(d.known.Before.Voters), len(d.known.Now.Voters))
}

// Members asks each member how it is.
func (d *Directory) Members(ctx context.Context) ([]api.Member, error) {
	hello, survey := d.refresh(ctx)
	if len(survey.Hellos) == 0 {
		return nil, whyUnavailable(survey)
	}
	return survey.Describe(hello), ctx.Err()
}

// RemoveMember takes a member out of etcd, unless that would cost the quorum. It returns those that stay.
func (d *Directory) RemoveMember(ctx context.Context, text string) ([]api.Member, error) {
	address, err := ParseAddress(text)
	if err == nil {
		err = d.remove(ctx, address)
	}
	if err != nil {
		return nil, err
	}
	members, err := d.Members(ctx)
	return slices.DeleteFunc(members, func(m api.Member) bool { return m.Address == string(address) }), err
}

func (d *Directory) remove(ctx context.Context, address Address) (err error) {
	const patience = 5 * time.Second // for a leader that first hands over
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	retry.Pace{First: 100 * time.Millisecond, Most: time.Second}.Until(ctx, func() bool {
		leader, _ := d.refresh(ctx)
		if !leader.Leader {
			err = errors.New("the members have no leader, so none can be removed; if most have lost their data, stop one that has not and run there: snowflaked members reset")
			return false
		}
		var after Hello
		if after, err = d.client.Call(ctx, leader.Address, RemovePath, Request{About: address}); err == nil && !after.Leader {
			err = errors.New("the leader changed; run the command again")
			return false
		}
		return err == nil || errors.Is(err, ErrRefused)
	})
	return err
}

// Endpoints returns the URLs of the members that vote.
func (d *Directory) Endpoints() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.known.endpoints()
}
