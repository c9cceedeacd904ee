package peers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/registry/embedded/clusterkey"
)

// What a member answers beside Raft. Each takes a Request, and gives a Hello or an error.
const (
	HelloPath = "/snowflaked/1/hello"
	// AwaitPath answers once the member's Hello is no longer the Request's Seen, or after AwaitTime.
	AwaitPath      = "/snowflaked/1/await"
	JoinPath       = "/snowflaked/1/join"
	RemovePath     = "/snowflaked/1/remove"
	DefragmentPath = "/snowflaked/1/defragment"

	// AwaitTime is also how long a member that hangs can go unnoticed in a status.
	AwaitTime = 15 * time.Second
	// answerTime is how long a member may take to say hello.
	answerTime = 1500 * time.Millisecond
	// MaxMessageBytes bounds a request and its answer.
	MaxMessageBytes = 1 << 20
)

// Request is what a member is sent.
type Request struct {
	// From is the caller's address if it is a member too.
	From Address `json:"from,omitempty"`
	Seen int64   `json:"seen,omitempty"`
	// About is the member to add, promote or remove, and MemberID its id in Raft.
	About    Address `json:"about,omitempty"`
	MemberID uint64  `json:"member_id,omitempty"`
	// HasData is set once that member's log is on its disk. It is then never added, only promoted.
	HasData bool `json:"has_data,omitempty"`
	// Replaces is the id that it had at another address.
	Replaces uint64 `json:"replaces,omitempty"`
}

// Hello is what a member says of itself.
type Hello struct {
	Address Address `json:"address"`
	// Process tells it from a clone. Serial changes with all the rest.
	Process string `json:"process"`
	Serial  int64  `json:"serial"`
	Version string `json:"version"`
	// Join is its --join, and Knows every address that it calls.
	Join  []Address `json:"join"`
	Knows []Address `json:"knows"`
	// Importing lists the members that have yet to bring in the numbers of their time as standalone hosts.
	Importing []Address `json:"importing,omitempty"`
	// Waiting says why it does not vote, if it does not.
	Waiting string `json:"waiting,omitempty"`

	// HasData is set from when it decides to found or join an etcd. Doubted data is a copy, which it will not vote with.
	HasData  bool   `json:"has_data,omitempty"`
	Doubted  bool   `json:"doubted,omitempty"`
	Removed  bool   `json:"removed,omitempty"`
	EtcdID   uint64 `json:"etcd_id,omitempty"`
	MemberID uint64 `json:"member_id,omitempty"`
	// Superseded lists the ids of the older generations, which members reset has ended. Resetting is set while it waits to end one,
	// and Restoring once it has begun.
	Superseded []uint64 `json:"superseded,omitempty"`
	Resetting  bool     `json:"resetting,omitempty"`
	Restoring  bool     `json:"restoring,omitempty"`
	// Dismissed is set in the answer to a join, if the caller's id has been removed.
	Dismissed bool `json:"dismissed,omitempty"`

	// Healthy is set while it votes and has a leader.
	Healthy bool `json:"healthy,omitempty"`
	Leader  bool `json:"leader,omitempty"`
	// Fragmented is set if most of its database's file is unused.
	Fragmented bool     `json:"fragmented,omitempty"`
	Members    []Member `json:"members,omitempty"`
}

// Member is an entry of etcd's list of members, and whether it was healthy when last called.
type Member struct {
	Address Address `json:"address"`
	ID      uint64  `json:"id"`
	Learner bool    `json:"learner,omitempty"`
	Healthy bool    `json:"healthy,omitempty"`
}

// Voters returns the addresses of the members that vote, in order.
func Voters(members []Member) (voters []Address) {
	for _, member := range members {
		if !member.Learner {
			voters = append(voters, member.Address)
		}
	}
	return Union(voters)
}

// Client calls members. It is safe for concurrent use.
type Client struct{ transport *http.Transport }

// NewClient returns a Client that uses no proxy and follows no redirect.
func NewClient(secure *tls.Config) *Client {
	const connectTime = 5 * time.Second
	return &Client{&http.Transport{TLSClientConfig: secure.Clone(), DialContext: (&net.Dialer{Timeout: connectTime}).DialContext, TLSHandshakeTimeout: connectTime}}
}

// Close ends its idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// ErrRefused is in the error of a request that a member has answered with a reason.
var ErrRefused = errors.New("refused")

// Call sends one request.
func (c *Client) Call(ctx context.Context, to Address, path string, request Request) (hello Hello, err error) {
	body, _ := json.Marshal(request) // nothing in it can fail
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, to.PeerURL()+path, bytes.NewReader(body))
	if err != nil {
		return hello, err
	}
	post.Header["Idempotency-Key"] = nil // so that it is sent again if a kept connection turns out to be closed
	response, err := c.transport.RoundTrip(post)
	if err != nil {
		return hello, clusterkey.Explain(err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, MaxMessageBytes)); err != nil {
		return hello, err
	} else if response.StatusCode != http.StatusOK {
		return hello, fmt.Errorf("%w: %s", ErrRefused, api.Printable(strings.TrimSpace(string(body))))
	}
	return hello, json.Unmarshal(body, &hello)
}

// Survey is the answers of some addresses. Two may lead to one member.
type Survey struct {
	Hellos map[Address]Hello
	Silent map[Address]error
}

// Greet calls the addresses, and all that their members know of.
func (c *Client) Greet(ctx context.Context, from Address, addresses []Address) Survey {
	survey := Survey{Hellos: map[Address]Hello{}, Silent: map[Address]error{}}
	var mu sync.Mutex
	var calls sync.WaitGroup
	var call func(list []Address)
	call = func(list []Address) { // with the lock
		for _, to := range list {
			if _, answered := survey.Hellos[to]; answered || survey.Silent[to] != nil || to == from {
				continue
			}
			survey.Silent[to] = context.DeadlineExceeded
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, answerTime)
				defer cancel()
				hello, err := c.Call(ctx, to, HelloPath, Request{From: from})
				mu.Lock()
				defer mu.Unlock()
				if survey.Silent[to] = err; err == nil {
					delete(survey.Silent, to)
					survey.Hellos[to] = hello
					call(hello.Knows)
				}
			})
		}
	}
	mu.Lock()
	call(addresses)
	mu.Unlock()
	calls.Wait()
	return survey
}

// All returns the answers in the order of their addresses.
func (s Survey) All() []Hello {
	return slices.SortedFunc(maps.Values(s.Hellos), func(a, b Hello) int { return cmp.Compare(a.Address, b.Address) })
}

// IsSuperseded reports whether any member knows an etcd to be of an older generation.
func (s Survey) IsSuperseded(etcdID uint64) bool {
	return slices.ContainsFunc(s.All(), func(h Hello) bool { return slices.Contains(h.Superseded, etcdID) })
}

// Best returns the member that knows most about an etcd that fits: its leader, or else one that is healthy, or else any.
func (s Survey) Best(fits func(Hello) bool) (best Hello, found bool) {
	rank := func(h Hello) int { return slices.Index([]bool{h.Leader, h.Healthy, true}, true) }
	for _, hello := range s.All() {
		if len(hello.Members) > 0 && !s.IsSuperseded(hello.EtcdID) && fits(hello) && (!found || rank(hello) < rank(best)) {
			best, found = hello, true
		}
	}
	return best, found
}

// WithData returns the members that answer with an etcd's data, and will vote with it.
func (s Survey) WithData(etcdID uint64) (members []Address) {
	for _, hello := range s.Hellos {
		if hello.HasData && !hello.Doubted && hello.EtcdID == etcdID {
			members = append(members, hello.Address)
		}
	}
	return Union(members)
}

// Mismatch returns an error if an address has another key.
func (s Survey) Mismatch() error {
	for _, address := range slices.Sorted(maps.Keys(s.Silent)) {
		if errors.Is(s.Silent[address], clusterkey.ErrMismatch) {
			return fmt.Errorf("%w that of %s; give every host the same --key-file", clusterkey.ErrMismatch, address)
		}
	}
	return nil
}
