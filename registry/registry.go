// Package registry holds everything that knows etcd: the cluster record, slots and their marks,
// and the storage of counters and sequences. It stores and compares; its callers decide.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// DefaultPrefix is where the keys live unless the operator says otherwise.
const DefaultPrefix = "/snowflaked"

// CallTimeout bounds every call: etcd's client would otherwise wait for ever.
const CallTimeout = 2 * time.Second

// Conn is an open connection to etcd.
type Conn struct {
	*clientv3.Client
	// Leases renews leases without the client's own goroutines and timers.
	Leases pb.LeaseClient
	// Members asks whichever member is connected, where the client would dial a named one anew.
	Members pb.MaintenanceClient
}

// Backend is an etcd: external or embedded.
type Backend struct {
	// Name identifies it in messages and in stored claims.
	Name     string
	Embedded bool
	// QuotaBytes is assumed for a server that does not report its own.
	QuotaBytes int64
	// CheckDisk, if set, returns an error while the server's disk has no room for counters.
	CheckDisk func() error
	// Connect is tried until it succeeds, and again when the client can no longer log in.
	Connect func(context.Context) (*Conn, error)
}

// Registry is one prefix of one etcd. It is safe for concurrent use.
type Registry struct {
	// Observe, if set before the first use, is told of every call to etcd.
	Observe func(took time.Duration, err error)

	backend Backend
	prefix  string

	connecting chan struct{}
	conn       atomic.Pointer[Conn]

	renewing sync.Mutex
	renewals *renewalStream

	contended atomic.Bool // the last update waited for its turn, so the next one queues at once
}

// New returns a registry. It connects on first use, so that a daemon starts while etcd is down.
func New(backend Backend, prefix string) *Registry {
	return &Registry{backend: backend, prefix: strings.TrimRight(prefix, "/") + "/", connecting: make(chan struct{}, 1)}
}

// Name identifies the etcd and the prefix.
func (r *Registry) Name() string { return r.backend.Name + " under " + r.prefix }

// Close ends the connection.
func (r *Registry) Close() {
	r.renewing.Lock()
	defer r.renewing.Unlock()
	r.dropRenewals()
	if conn := r.conn.Load(); conn != nil {
		_ = conn.Close() // reports its own cancellation
	}
}

func (r *Registry) connect(ctx context.Context) (*Conn, error) {
	if conn := r.conn.Load(); conn != nil {
		return conn, nil
	}
	select {
	case r.connecting <- struct{}{}:
		defer func() { <-r.connecting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := r.conn.Load(); conn != nil {
		return conn, nil
	}
	conn, err := r.backend.Connect(ctx)
	if err == nil {
		r.conn.Store(conn)
	}
	return conn, err
}

// call runs one request with a deadline. A member without a leader fails it at once.
func call[Response any](ctx context.Context, r *Registry, request func(context.Context, *Conn) (Response, error)) (response Response, err error) {
	if start := time.Now(); r.Observe != nil {
		defer func() { r.Observe(time.Since(start), err) }()
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), CallTimeout)
	defer cancel()
	for retried := false; ; retried = true {
		conn, err := r.connect(ctx)
		if err != nil {
			return response, r.explain(unsentError{err})
		}
		var sent delivery
		response, err = request(context.WithValue(ctx, deliveryKey{}, &sent), conn)
		if needsNewLogin(err) {
			if r.retire(conn); !retried {
				continue
			}
		}
		return response, r.explain(sent.qualify(err))
	}
}

// retire makes the next call connect anew, and lets those under way finish.
func (r *Registry) retire(conn *Conn) {
	if r.conn.CompareAndSwap(conn, nil) {
		time.AfterFunc(CallTimeout, func() { _ = conn.Close() })
	}
}

func (r *Registry) txn(ctx context.Context, when []clientv3.Cmp, then, otherwise []clientv3.Op) (*clientv3.TxnResponse, error) {
	return call(ctx, r, func(ctx context.Context, conn *Conn) (*clientv3.TxnResponse, error) {
		return conn.Txn(ctx).If(when...).Then(then...).Else(otherwise...).Commit()
	})
}

// keySets holds the keys that each get of a transaction found.
type keySets [][]*mvccpb.KeyValue

// read runs gets as one linearizable snapshot.
func (r *Registry) read(ctx context.Context, gets ...clientv3.Op) (keySets, error) {
	response, err := r.txn(ctx, nil, gets, nil)
	if err != nil {
		return nil, err
	}
	return rangesOf(response), nil
}

func rangesOf(response *clientv3.TxnResponse) keySets {
	found := make(keySets, len(response.Responses))
	for i, part := range response.Responses {
		found[i] = part.GetResponseRange().GetKvs()
	}
	return found
}

// Version is a key as it was read. The zero Version is an absent key.
//
// A write is guarded by the value as well as the revision, since revisions
// repeat after etcd is wiped or restored.
type Version struct {
	Revision int64
	Value    string
}

// Exists reports whether the key was there.
func (v Version) Exists() bool { return v.Revision != 0 }

func versionOf(found []*mvccpb.KeyValue) Version {
	if len(found) == 0 {
		return Version{}
	}
	return Version{Revision: found[0].ModRevision, Value: string(found[0].Value)}
}

func unchanged(key string, seen Version) []clientv3.Cmp {
	guards := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", seen.Revision)}
	if seen.Exists() { // comparing the value of a missing key is always false
		guards = append(guards, clientv3.Compare(clientv3.Value(key), "=", seen.Value))
	}
	return guards
}

type storedRecord interface {
	Cluster | Mark | Holder | counterRecord | sweepRecord
}

func encode[Record storedRecord](record Record) string {
	// Marshal fails only for a time past the year 9999, which reads back as ErrUnreadable.
	text, _ := json.Marshal(record)
	return string(text)
}

// ErrUnreadable means that a key holds something that snowflaked did not write.
var ErrUnreadable = errors.New("unreadable record")

func decode[Record storedRecord](key string, seen Version) (record Record, err error) {
	if seen.Exists() && json.Unmarshal([]byte(seen.Value), &record) != nil {
		err = unreadable(key)
	}
	return record, err
}

func unreadable(key string) error {
	return fmt.Errorf("%w in etcd at %q; restore its value or delete the key", ErrUnreadable, key)
}
