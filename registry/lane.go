package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// maxLanes bounds the comparisons that a write spends on the host's memory.
const maxLanes = 14

var (
	// ErrStale means that a write was not applied, as etcd lacks something that the host remembers.
	// The next read of the cluster shows whether that is a loss, a twin, or the host's place on the list.
	ErrStale = errors.New("the cluster has changed since it was read; try again")
	// ErrHistoryLost means that etcd lost history during a write, whose results must not be used.
	ErrHistoryLost = errors.New("etcd lost history during the command")
)

// Lane sends one write at a time. It has a receipt key, which each of its writes compares and replaces.
// So of the writes that were sent after one receipt, etcd applies one at most, and the receipt says which.
type Lane struct {
	registry *Registry
	identity string

	// These are guarded by the session's lock.
	busy bool
	// last and receipt are of the latest write that is known to have been applied.
	last    record.Write
	receipt string
	// nonce is random, and begins the receipt of every attempt since then.
	nonce    string
	attempts int

	sent string // the receipt of the latest attempt
	// landed is the first write that was found applied since Resolve began.
	landed Landed
}

// Landed is a write that etcd has applied, and the receipt that it left.
type Landed struct {
	Write   record.Write
	Receipt string
}

// TakeLane waits for a free lane, which the caller must release.
func (r *Registry) TakeLane(ctx context.Context) (*Lane, error) {
	s := &r.session
	select {
	case s.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := slices.IndexFunc(s.lanes, func(l *Lane) bool { return !l.busy })
	if n < 0 {
		n = len(s.lanes)
		s.lanes = append(s.lanes, &Lane{registry: r, identity: s.identity, last: record.Write{Lane: s.identity + "/" + strconv.Itoa(n)}})
	}
	s.lanes[n].busy = true
	return s.lanes[n], nil
}

// Release gives the lane back. A write that was not answered may still land, until the lane's next one does.
func (l *Lane) Release() {
	s := &l.registry.session
	s.mu.Lock()
	defer s.mu.Unlock()
	l.busy = false
	<-s.turns
}

// Write sends a transaction in any free lane.
func (r *Registry) Write(ctx context.Context, txn Txn) (Result, error) {
	lane, err := r.TakeLane(ctx)
	if err != nil {
		return Result{}, err
	}
	defer lane.Release()
	return lane.Write(ctx, txn)
}

// change is Write for operations that need no guard of their own.
func (r *Registry) change(ctx context.Context, ops ...kv.Op) (record.Write, error) {
	result, err := r.Write(ctx, Txn{Then: ops})
	return result.Write, err
}

// Write sends a transaction that etcd looks at only if it still has every write that the host remembers.
func (l *Lane) Write(ctx context.Context, txn Txn) (Result, error) {
	r := l.registry
	if r.Embedded() {
		return r.writeAlone(ctx, txn)
	}
	for {
		remembered, guards, err := l.begin(txn)
		if err != nil {
			return Result{}, err
		}
		path, inner := record.ReceiptsFolder+l.last.Lane, txn
		inner.Then = append(slices.Clip(txn.Then), r.put(path, l.sent))
		inner = inner.fitted(len(guards))
		response, news, err := r.exchange(ctx, r.guarded(inner, guards, path))
		if err != nil {
			return Result{}, err
		}
		applied := response.Succeeded && (txn.Expected || response.Responses[0].GetResponseTxn().GetSucceeded())
		result := Result{Applied: applied, Found: r.foundIn(response.Responses)}
		if result.Applied {
			result.Write, err = l.acknowledge(l.sent, response.Header.Revision, remembered)
		} else if news {
			r.session.store()
		}
		if response.Succeeded || txn.Expected {
			return result, err
		}
		receipt := result.Found.One(0)
		if !l.hasSent(receipt.Value) {
			r.Doubt()
			return Result{}, ErrStale
		}
		// An attempt that was given up on has landed.
		if _, err := l.acknowledge(receipt.Value, receipt.Revision, nil); err != nil {
			return Result{}, err
		}
	}
}

// guarded puts a transaction behind the host's guards. Unless it is expected to apply it is nested, so that the answer says which comparisons failed.
func (r *Registry) guarded(txn Txn, guards []kv.Cmp, receiptPath string) *pb.TxnRequest {
	if txn.Expected {
		return &pb.TxnRequest{Compare: slices.Concat(guards, txn.When), Success: txn.Then}
	}
	return &pb.TxnRequest{Compare: guards, Success: []kv.Op{kv.If(txn.When, txn.Then, txn.Otherwise)}, Failure: []kv.Op{r.get(receiptPath)}}
}

// writeAlone spares a standalone host the receipt. Its etcd answers every write, and has no other
// writer, so the revision alone shows a loss.
func (r *Registry) writeAlone(ctx context.Context, txn Txn) (Result, error) {
	txn = txn.fitted(0)
	response, err := r.send(ctx, txn.When, txn.Then, txn.Otherwise)
	if err != nil {
		return Result{}, err
	}
	return Result{Applied: response.Succeeded, Write: record.Write{Revision: response.Header.Revision}, Found: r.foundIn(response.Responses)}, nil
}

// begin makes the next receipt, and returns the remembered writes and the comparisons that test them.
func (l *Lane) begin(txn Txn) (remembered []record.Write, guards []kv.Cmp, err error) {
	r, s, self := l.registry, &l.registry.session, txn.Self
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.identity != s.identity || self != nil && self.Identity != s.identity || s.memory.Seen.WentBack || s.entering {
		s.doubt()
		return nil, nil, ErrStale
	}
	if l.nonce == "" {
		l.nonce = rand.Text()[:12] + "."
	}
	l.attempts++
	receipt := s.shown
	if receipt.Name = l.nonce + strconv.Itoa(l.attempts); txn.Updates {
		receipt.Updated, receipt.UpdatedAt = receipt.Updated+1, 0
	}
	l.sent = receipt.String()

	own := r.createdAt(record.ReceiptsFolder+l.last.Lane, 0)
	if l.last.Puts > 0 {
		own = kv.One(r.Key(record.ReceiptsFolder+l.last.Lane)).Value(kv.Is, l.receipt)
	}
	guards = append(r.stillThere(s.memory.Seen.Writes, l.last.Lane), own)
	if self != nil && self.Listing.Created != 0 {
		guards = append(guards, r.createdAt(record.ListFolder+self.Identity, self.Listing.Created))
	}
	return s.memory.Seen.Writes, guards, nil
}

// stillThere returns the comparisons that hold while etcd has the writes, but for those of one lane.
func (r *Registry) stillThere(writes []record.Write, butLane string) (guards []kv.Cmp) {
	for _, w := range writes {
		if w.Lane != butLane {
			guards = append(guards, kv.One(r.Key(record.ReceiptsFolder+w.Lane)).Puts(kv.Above, w.Puts-1))
		}
	}
	return guards
}

// acknowledge remembers a write in place of those that it has tested.
func (l *Lane) acknowledge(receipt string, revision int64, tested []record.Write) (record.Write, error) {
	s := &l.registry.session
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := &s.memory.Seen
	if l.identity != s.identity || seen.WentBack {
		return record.Write{}, ErrHistoryLost
	}
	l.last = record.Write{Era: seen.Era, Lane: l.last.Lane, Puts: l.last.Puts + 1, Revision: revision}
	l.receipt, l.nonce, l.attempts = receipt, "", 0
	if landed := record.ParseReceipt(receipt); landed.Updated > 0 && landed.UpdatedAt == 0 {
		s.shown.Updated, s.shown.UpdatedAt = max(s.shown.Updated, landed.Updated), max(s.shown.UpdatedAt, revision)
	}
	if l.landed.Receipt == "" {
		l.landed = Landed{l.last, receipt}
	}
	untested := slices.DeleteFunc(slices.Clone(seen.Writes), func(w record.Write) bool { return w.Lane == l.last.Lane || slices.Contains(tested, w) })
	seen.Writes = append(untested, l.last)
	s.remember()
	return l.last, nil
}

// Resolve shuts out the lane's last write, which etcd did not answer, by sending an empty one.
// It returns that write's receipt, and whichever write etcd took first.
func (l *Lane) Resolve(ctx context.Context) (doubted string, first Landed, err error) {
	doubted, l.landed = l.sent, Landed{}
	_, err = etcdconn.RetryTransient(ctx, func() (Result, error) { return l.Write(ctx, Txn{}) })
	return doubted, l.landed, err
}

// ReadTested is Read, but fails with ErrStale unless etcd has every write that the host remembers.
func (r *Registry) ReadTested(ctx context.Context, gets ...kv.Op) (Found, error) {
	response, err := r.send(ctx, r.stillThere(r.Seen().Writes, ""), gets, nil)
	if err != nil {
		return nil, err
	}
	if !response.Succeeded {
		r.Doubt()
		return nil, ErrStale
	}
	return r.foundIn(response.Responses), nil
}

// hasSent reports whether a receipt is that of an attempt since the last applied write. A twin may go on with the same nonce.
func (l *Lane) hasSent(receipt string) bool {
	number, found := strings.CutPrefix(record.ParseReceipt(receipt).Name, l.nonce)
	attempt, _ := strconv.Atoi(number)
	return l.nonce != "" && found && attempt <= l.attempts
}

// hasStrangeWrite reports whether a receipt under the identity is of a write that this process did not send.
func (s *session) hasStrangeWrite(identity string, receipts map[string]record.Entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, receipt := range receipts {
		explains := func(l *Lane) bool {
			return l.last.Lane == name && (receipt.Puts <= l.last.Puts || l.hasSent(receipt.Value))
		}
		if identity == s.identity && strings.HasPrefix(name, identity+"/") && !slices.ContainsFunc(s.lanes, explains) {
			return true
		}
	}
	return false
}
