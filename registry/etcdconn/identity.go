package etcdconn

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"snowflaked/registry/kv"
	"snowflaked/registry/retry"
)

// Expect implements Etcd.
func (c *Conn) Expect(etcdID uint64) {
	c.expected.Store(etcdID)
	if members := c.members.Load(); members != nil {
		members.reconsider()
	}
}

// Vouch implements Etcd.
func (c *Conn) Vouch(ctx context.Context, etcdID uint64) error {
	if c.backend.builtIn != nil {
		return c.backend.builtIn.Vouch(ctx, etcdID)
	}
	s := c.members.Load()
	if s == nil || len(s.all) == 1 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout, errNoAnswer)
	defer cancel()
	ids := make([]uint64, len(s.all))
	var askers sync.WaitGroup
	for n, member := range s.all {
		askers.Go(func() { ids[n] = member.askEtcdID(ctx) })
	}
	askers.Wait()
	if errors.Is(ctx.Err(), context.Canceled) {
		return c.explain(ctx.Err())
	}
	for n, member := range s.all {
		if ids[n] != 0 {
			member.etcdID.Store(ids[n])
		}
	}
	s.reconsider()
	switch expected := s.expected.Load(); {
	case expected != 0 && expected != etcdID && slices.Contains(ids, expected):
		return fmt.Errorf("the etcd that this host knew, %x, still answers (%s); stop it or take it out of --etcd, if etcd %x is to replace it",
			expected, s.describe(ids), etcdID)
	case !isMost(ids, etcdID):
		return fmt.Errorf("too few URLs of --etcd answer as etcd %x (%s); start its other members, or correct --etcd", etcdID, s.describe(ids))
	}
	return nil
}

// chooseEtcd says which etcd to use, from the id that each URL answers with, or 0 for none.
// The choice is final if further answers need not be waited for.
//
//  1. The expected etcd, while any URL answers as that.
//  2. Else the one that the most URLs answer as. A tie keeps the one that was chosen before.
//  3. But a host that expects an etcd leaves it only for one that has over half of the URLs.
func chooseEtcd(ids []uint64, expected, before uint64) (id uint64, final bool) {
	if count(ids, expected) > 0 {
		return expected, true
	}
	id, most := before, count(ids, before)
	for _, other := range ids {
		if times := count(ids, other); times > most {
			id, most = other, times
		} else if times == most && other != id && id != before {
			id = 0
		}
	}
	switch {
	case most == 0:
		return 0, false
	case id == before && id != 0:
		return id, true
	case expected == 0:
		return id, isMost(ids, id)
	case isMost(ids, id):
		return id, false
	}
	return 0, false
}

func (s *members) chooseEtcd() (id uint64, final bool) {
	return chooseEtcd(s.etcdIDs(), s.expected.Load(), s.chosen.Load())
}

func (s *members) etcdIDs() (ids []uint64) {
	for _, member := range s.all {
		ids = append(ids, member.etcdID.Load())
	}
	return ids
}

// whyStray returns nil unless the member is known to belong to an etcd that must not be used.
func (s *members) whyStray(member *member) error {
	chosen, _ := s.chooseEtcd()
	switch id := member.etcdID.Load(); {
	case id == 0 || id == chosen:
		return nil
	case chosen == 0:
		return fmt.Errorf("%w, %x, which too few of the URLs do", errOtherEtcd, id)
	default:
		return fmt.Errorf("%w, %x, and not as %x", errOtherEtcd, id, chosen)
	}
}

// check probes a member and, where there are several, learns which etcd it belongs to.
func (s *members) check(ctx context.Context, member *member) error {
	if len(s.all) == 1 {
		_, err := member.checkHealth(ctx)
		return err
	}
	defer s.reconsider()
	// A stray gets no probe, as its refusal of the token would cost a login.
	if s.whyStray(member) != nil {
		member.etcdID.Store(member.askEtcdID(ctx))
		if stray := s.whyStray(member); stray != nil {
			return stray
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	askID := sync.OnceValue(func() uint64 { return member.askEtcdID(ctx) })
	// A member that has lost its quorum may hold the probe, and still counts for its etcd meanwhile.
	slow := time.AfterFunc(slowAfter, func() { member.etcdID.CompareAndSwap(0, askID()) })
	id, err := member.checkHealth(ctx)
	wasSlow := !slow.Stop()
	if id == 0 && !wasSlow {
		id = member.etcdID.Load()
	}
	if id == 0 && !errors.Is(err, errUnreachable) {
		id = askID()
	}
	member.etcdID.Store(id)
	return err
}

// admit waits until it is clear which etcd to use, and returns nil if a healthy member belongs to that.
func (s *members) admit(ctx context.Context, member *member, allHeard func() bool) error {
	if len(s.all) == 1 {
		return nil
	}
	var chosen uint64
	if !(retry.Pace{First: time.Millisecond, Most: retryPause}).Until(ctx, func() (final bool) {
		heard := allHeard()
		chosen, final = s.chooseEtcd()
		return final || heard
	}) {
		return context.Cause(ctx)
	}
	// Behind proxies that want a login, no URL tells its id beforehand. The first answer does.
	if member.etcdID.Load() != chosen || chosen == 0 && slices.Max(s.etcdIDs()) != 0 {
		return cmp.Or(s.whyStray(member), errNoAnswer)
	}
	s.chosen.Store(chosen)
	return nil
}

// reconsider leaves the member in use if what is known now makes it a stray.
func (s *members) reconsider() {
	current := s.current.Load()
	if current == nil {
		return
	}
	if stray := s.whyStray(current); stray != nil {
		s.distrust(current, stray)
	}
}

// forgetEtcd follows the end of a connection, since the next one may reach another etcd.
func (s *members) forgetEtcd(member *member) {
	if len(s.all) > 1 {
		member.etcdID.Store(0)
		s.current.CompareAndSwap(member, nil)
		member.endTurn(errUnreachable)
	}
}

// checkAnswer refuses an answer from another etcd than the chosen one. Behind a proxy, that takes no new connection.
func (s *members) checkAnswer(header *pb.ResponseHeader) error {
	if id := header.GetClusterId(); len(s.all) > 1 && id != 0 && id != s.chosen.Load() {
		return fmt.Errorf("%w, %x", errOtherEtcd, id)
	}
	return nil
}

// isMost reports whether over half of the URLs answer with an id.
func isMost(ids []uint64, id uint64) bool { return 2*count(ids, id) > len(ids) }

func count(ids []uint64, id uint64) (times int) {
	for _, other := range ids {
		if other == id && id != 0 {
			times++
		}
	}
	return times
}

func (s *members) describe(ids []uint64) string {
	parts := make([]string, len(ids))
	for n, id := range ids {
		parts[n] = fmt.Sprintf("%s is etcd %x", s.all[n].url, id)
		if id == 0 {
			parts[n] = s.all[n].url + " does not answer"
		}
	}
	return strings.Join(parts, ", ")
}

// askEtcdID returns the id of the member's etcd, or 0. It needs no quorum, no vote and no login.
func (m *member) askEtcdID(ctx context.Context) uint64 {
	key := fmt.Append(nil, m.group.prefix, rand.Text()) // a new key gets past a proxy's cache
	read := func(ctx context.Context) (uint64, error) {
		response := &pb.RangeResponse{}
		err := m.invoke(ctx, pb.KV_Range_FullMethodName, &pb.RangeRequest{Key: key, CountOnly: true, Serializable: true}, response)
		return response.GetHeader().GetClusterId(), err
	}
	if id, err := read(ctx); !isDenial(err) {
		return id
	}
	// Even the refusal of a watch names the etcd.
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	if stream, err := m.sendWatch(watchCtx, 0, []kv.Watched{{Keys: kv.Keys{Key: string(key)}}}); err == nil {
		if refusal := (&pb.WatchResponse{}); stream.RecvMsg(refusal) == nil && refusal.GetHeader().GetClusterId() != 0 {
			return refusal.Header.ClusterId
		}
	}
	// A learner serves no watch, and a proxy words its own refusal.
	token := m.login.token.Load()
	if token == nil {
		return 0
	}
	id, _ := read(metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token.text)) // 0 after an error
	return id
}
