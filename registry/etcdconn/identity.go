package etcdconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/metadata"
)

// Expect implements Etcd.
func (c *Conn) Expect(etcdID uint64) {
	if c.members != nil {
		c.members.expected.Store(etcdID)
	}
}

// Vouch implements Etcd.
func (c *Conn) Vouch(ctx context.Context, etcdID uint64) error {
	s := c.members
	if s == nil || len(s.all) == 1 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout, errNoAnswer)
	defer cancel()
	ids := make([]uint64, len(s.all))
	var askers sync.WaitGroup
	for n, member := range s.all {
		askers.Go(func() { ids[n] = member.askEtcdID(ctx, s.probe) })
	}
	askers.Wait()
	if errors.Is(ctx.Err(), context.Canceled) {
		return c.explain(ctx.Err())
	}
	switch expected := s.expected.Load(); {
	case expected != 0 && expected != etcdID && slices.Contains(ids, expected):
		return fmt.Errorf("the etcd that this host knew, %x, still answers (%s); stop it or take it out of --etcd, if etcd %x is to replace it",
			expected, s.describe(ids), etcdID)
	case !isMost(ids, etcdID):
		return fmt.Errorf("too few URLs of --etcd answer as etcd %x (%s); start its other members, or correct --etcd", etcdID, s.describe(ids))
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
func (m *member) askEtcdID(ctx context.Context, probe *pb.TxnRequest) uint64 {
	key := probe.Success[0].GetRequestRange().Key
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
	if stream, err := m.sendWatch(watchCtx, 0, []KeyRange{{Key: string(key)}}); err == nil {
		if refusal, _ := stream.Recv(); refusal.GetHeader().GetClusterId() != 0 {
			return refusal.Header.ClusterId
		}
	}
	// A learner serves no watch, and a proxy words its own refusal.
	token := m.login.token.Load()
	if token == nil {
		return 0
	}
	id, _ := read(metadata.NewOutgoingContext(ctx, token.headers)) // 0 after an error
	return id
}
