package etcdconn

import (
	"context"
	"sync/atomic"
	"time"

	"snowflaked/registry/retry"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

// redialInterval is the least time between two trial connections to a URL.
const redialInterval = 500 * time.Millisecond

// channel is gRPC's way to a URL. It has one network connection at a time, and replaces one that breaks.
type channel struct {
	*grpc.ClientConn
	dialErr error
	member  *member
}

func (m *member) newChannel() *channel {
	c := &channel{member: m}
	c.ClientConn, c.dialErr = m.dialer.dial(m.url, c)
	return c
}

func (c *channel) close() {
	if c.ClientConn != nil {
		_ = c.Close() // fails only if it is closed already
	}
}

func (c *channel) invoke(ctx context.Context, method string, request, response any) error {
	if c.dialErr != nil {
		return unsent(ctx, c.dialErr)
	}
	var reached peer.Peer
	err := c.Invoke(ctx, method, request, response, grpc.Peer(&reached))
	if err != nil && reached.Addr == nil {
		return unsent(ctx, err)
	}
	return translate(ctx, err)
}

// redial tries a second connection to a URL that gives no answer, and keeps it if it alone is answered.
// A Service or a gateway chooses a member for each connection, so only a new one can leave a sick member.
func (m *member) redial() {
	began, old := time.Now(), m.channel.Load()
	if began.Sub(m.redialedAt.get()) < redialInterval || isAny(m.trouble(), errUnreachable, errOtherEtcd) {
		return
	}
	m.redialedAt.set(began)
	go func() {
		trial := m.newChannel()
		better := m.answersOver(trial) && retry.Sleep(m.group.life, max(silenceGrace, time.Since(began))) && m.answeredAt.get().Before(began)
		if better {
			m.group.reconnects.Add(1) // before any answer arrives over it
		}
		if !better || !m.channel.CompareAndSwap(old, trial) {
			trial.close()
			return
		}
		m.noteConnection(false)
		m.noteConnection(true)
		old.close()
		if m.group.life.Err() != nil { // Close may have missed it
			trial.close()
		}
	}()
}

func (m *member) answersOver(trial *channel) bool {
	ctx, cancel := context.WithTimeout(m.group.life, failoverTimeout)
	defer cancel()
	response := &pb.TxnResponse{}
	err := trial.invoke(m.login.token.Load().attach(ctx), pb.KV_Txn_FullMethodName, m.group.probe, response)
	expected := m.group.expected.Load()
	return isDenial(err) || err == nil && (expected == 0 || expected == response.Header.ClusterId)
}

// connectionChanges counts the connections to one member that begin and end.
type connectionChanges struct {
	count       atomic.Uint64
	connectedAt instant
}

func (m *member) noteConnection(began bool) {
	m.changes.count.Add(1)
	m.group.reconnects.Add(1)
	if began {
		m.changes.connectedAt.set(time.Now())
	} else {
		m.group.forgetEtcd(m)
	}
}

// HandleConn implements stats.Handler. A trial connection does not count.
func (c *channel) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, began := event.(*stats.ConnBegin); c.member.channel.Load() == c {
		c.member.noteConnection(began)
	}
}

func (*channel) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (*channel) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (*channel) HandleRPC(context.Context, stats.RPCStats) {}
