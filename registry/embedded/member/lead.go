package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"snowflaked/registry/embedded/peers"
)

// What the leader does for the other members.

// changeTime bounds one change of the members.
const changeTime = 5 * time.Second

var errDismissed = errors.New("that id has been removed")

// admit adds a member with no data as a learner, and promotes one with data. It is safe to repeat.
func (p *process) admit(ctx context.Context, server *etcdserver.EtcdServer, request peers.Request) error {
	listed := server.Cluster().Member(types.ID(request.MemberID))
	switch {
	case server.IsIDRemoved(request.MemberID):
		return errDismissed
	case request.HasData && listed != nil && listed.IsLearner:
		_, err := server.PromoteMember(ctx, request.MemberID)
		p.logChange(err, "promoted a member", request.About)
		return err
	case request.HasData || listed != nil:
		return nil
	}
	// The address must lead to the caller, or a second host with the same --advertise would displace a working member.
	if hello, err := p.ask(ctx, request.About, peers.HelloPath, peers.Request{}); err != nil {
		return fmt.Errorf("the leader cannot reach %s (%w); check --advertise, and open both of its ports", request.About, err)
	} else if hello.MemberID != request.MemberID {
		return fmt.Errorf("%s leads to another member; give each its own --advertise", request.About)
	}
	for _, earlier := range membersOf(server) {
		if earlier.Address == request.About || earlier.ID == request.Replaces && !p.answersAs(ctx, earlier) {
			if err := p.removeListed(ctx, server, earlier); err != nil {
				return err
			}
		}
	}
	_, err := server.AddMember(ctx, membership.Member{
		ID: types.ID(request.MemberID), RaftAttributes: membership.RaftAttributes{PeerURLs: []string{request.About.PeerURL()}, IsLearner: true},
	})
	p.logChange(err, "added a learner", request.About)
	return err
}

func (p *process) answersAs(ctx context.Context, member peers.Member) bool {
	return p.client.Greet(ctx, p.Address, []peers.Address{member.Address}).Hellos[member.Address].MemberID == member.ID || member.Address == p.Address
}

func (p *process) logChange(err error, what string, address peers.Address) {
	if err == nil {
		p.log.Info(what, "address", address)
	}
}

// remove is an operator's. A leader that is to go hands over, and the caller asks the next one.
func (p *process) remove(ctx context.Context, server *etcdserver.EtcdServer, request peers.Request) error {
	members := membersOf(server)
	n := slices.IndexFunc(members, func(m peers.Member) bool { return m.Address == request.About })
	if n < 0 {
		return fmt.Errorf("%s is not a member; the members are %s", request.About, peers.Join(peers.Voters(members)))
	}
	return p.removeListed(ctx, server, members[n])
}

func (p *process) removeListed(ctx context.Context, server *etcdserver.EtcdServer, gone peers.Member) error {
	staying := slices.DeleteFunc(membersOf(server), func(m peers.Member) bool { return m.Learner || m.ID == gone.ID })
	survey, healthy := p.client.Greet(ctx, p.Address, peers.Voters(staying)), 0
	for _, member := range staying {
		if hello := survey.Hellos[member.Address]; member.Address == p.Address || hello.Healthy && hello.MemberID == member.ID {
			healthy++
		}
	}
	if 2*healthy <= len(staying) {
		return fmt.Errorf("removing %s would cost the quorum, as %d of the %d other members are healthy", gone.Address, healthy, len(staying))
	}
	if gone.Address == p.Address {
		if p.handOver(server); isLeader(server) {
			return errors.New("it is the leader, and no other member took over; try again")
		}
		return nil
	}
	_, err := server.RemoveMember(ctx, gone.ID)
	p.logChange(err, "removed a member", gone.Address)
	return err
}

// handOver makes a healthy member the leader, if this one is. etcd's own choice may fall on one that hangs.
func (p *process) handOver(server *etcdserver.EtcdServer) {
	const patience = 1500 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	hello, _ := p.hello("")
	n := slices.IndexFunc(hello.Members, func(m peers.Member) bool { return m.Healthy && m.ID != hello.MemberID })
	if n >= 0 && isLeader(server) {
		_ = server.MoveLeader(ctx, hello.MemberID, hello.Members[n].ID) // the others then hold an election
	}
}

// defragmentOne has one member give the unused part of its file back, while all are healthy. That member pauses meanwhile.
func (p *process) defragmentOne(ctx context.Context, server *etcdserver.EtcdServer, survey peers.Survey) {
	own, _ := p.hello("")
	if slices.ContainsFunc(own.Members, func(m peers.Member) bool { return !m.Healthy }) {
		return
	}
	var err error
	switch n := slices.IndexFunc(own.Members, func(m peers.Member) bool { return m.Address != p.Address && survey.Hellos[m.Address].Fragmented }); {
	case n >= 0:
		_, err = p.ask(ctx, own.Members[n].Address, peers.DefragmentPath, peers.Request{})
	case own.Fragmented && len(own.Members) > 1:
		p.handOver(server)
	case own.Fragmented:
		err = p.defragment(ctx, server, peers.Request{})
	}
	if err != nil {
		p.log.Debug("a member was not defragmented", "cause", err.Error())
	}
}

// defragment is not tried again for a while, as it needs room for a copy.
func (p *process) defragment(_ context.Context, server *etcdserver.EtcdServer, _ peers.Request) error {
	p.mu.Lock()
	due := p.fragmented
	p.fragmented, p.defragmentedAt = false, time.Now()
	p.mu.Unlock()
	if !due {
		return nil
	}
	p.log.Info("defragmenting")
	p.defragmenting.Store(true)
	defer p.defragmenting.Store(false)
	return server.Defragment()
}
