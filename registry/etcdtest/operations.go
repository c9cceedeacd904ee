package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/api"
	"snowflaked/registry"
)

// operate repeats an operator's action on the given members until it succeeds.
func (c *Cluster) operate(what string, members []*Member, action func(context.Context, *clientv3.Client) error) {
	c.t.Helper()
	const patience = 5 * time.Second
	try := func(member *Member) error {
		client, err := c.connect(member.URL())
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(c.t.Context()), patience)
		defer cancel()
		return action(ctx, client)
	}
	err := errors.New("no member is running")
	for deadline := time.Now().Add(readyLimit); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		for _, member := range members {
			if !member.Running() {
				continue
			}
			if err = try(member); err == nil {
				return
			}
		}
	}
	c.t.Fatalf("%s: %v", what, err)
}

func statusOf(ctx context.Context, client *clientv3.Client) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
}

// Status asks one member about itself.
func (c *Cluster) Status(member *Member) (status *pb.StatusResponse) {
	c.t.Helper()
	c.operate("status", []*Member{member}, func(ctx context.Context, client *clientv3.Client) (err error) {
		status, err = statusOf(ctx, client)
		return err
	})
	return status
}

// Leader waits for a member that leads.
func (c *Cluster) Leader() (leader *Member) {
	c.t.Helper()
	c.operate("the leader", c.Members, func(ctx context.Context, client *clientv3.Client) error {
		status, err := statusOf(ctx, client)
		if err != nil || status.Leader != status.Header.MemberId {
			return errors.Join(errors.New("there is none"), err)
		}
		leader = c.Members[slices.Index(c.URLs(), client.Endpoints()[0])]
		return nil
	})
	return leader
}

// Follower returns the first member that does not lead.
func (c *Cluster) Follower() *Member {
	c.t.Helper()
	if c.Leader() == c.Members[0] {
		return c.Members[1]
	}
	return c.Members[0]
}

// Compact drops all history.
func (c *Cluster) Compact() {
	c.t.Helper()
	c.operate("compaction", c.Members, func(ctx context.Context, client *clientv3.Client) error {
		now, err := client.Get(ctx, "/")
		if err == nil {
			_, err = client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical())
		}
		if errors.Is(err, rpctypes.ErrCompacted) {
			return nil
		}
		return err
	})
}

// Defragment rewrites the database of each running member.
func (c *Cluster) Defragment() {
	c.t.Helper()
	for _, member := range c.Members {
		if member.Running() {
			c.operate("defragmentation", []*Member{member}, func(ctx context.Context, client *clientv3.Client) error {
				_, err := pb.NewMaintenanceClient(client.ActiveConnection()).Defragment(ctx, &pb.DefragmentRequest{})
				return err
			})
		}
	}
}

// AddLearner starts a further member that has no vote.
func (c *Cluster) AddLearner() *Member {
	c.t.Helper()
	learner := c.addMember()
	c.join(learner, (*clientv3.Client).MemberAddAsLearner)
	return learner
}

// Replace removes a member of three or more, and adds one with a new id and no data at the same URL.
func (c *Cluster) Replace(member *Member) {
	c.t.Helper()
	member.Stop()
	c.operate("the member's removal", c.Members, func(ctx context.Context, client *clientv3.Client) error {
		id, err := idOf(ctx, client, member)
		if id != 0 {
			_, err = client.MemberRemove(ctx, id)
		}
		return err
	})
	must(c.t, os.RemoveAll(member.Config.Dir))
	c.join(member, (*clientv3.Client).MemberAdd)
}

// RebuildAlone brings a member back at its client URL as an empty etcd of its own, which it returns. The member stays stopped.
func (c *Cluster) RebuildAlone(member *Member) *Cluster {
	c.t.Helper()
	member.Stop()
	return Start(c.t, 1, func(config *embed.Config) {
		config.ListenClientUrls, config.UnsafeNoFsync = member.Config.ListenClientUrls, true
	})
}

func (c *Cluster) join(member *Member, add func(*clientv3.Client, context.Context, []string) (*clientv3.MemberAddResponse, error)) {
	c.t.Helper()
	c.operate("the new member", c.Members, func(ctx context.Context, client *clientv3.Client) error {
		id, err := idOf(ctx, client, member)
		if err == nil && id == 0 {
			_, err = add(client, ctx, []string{member.peerURL()})
		}
		return err
	})
	for _, other := range c.Members { // the newcomer compares its list with that of any one of them
		if other.Running() {
			c.operate("the list of members", []*Member{other}, func(ctx context.Context, client *clientv3.Client) error {
				if id, err := idOf(ctx, client, member); id == 0 {
					return errors.Join(fmt.Errorf("%s is not in it", member.Config.Name), err)
				}
				return nil
			})
		}
	}
	c.setMembership(embed.ClusterStateFlagExisting, member)
	member.Launch()
	member.awaitReady()
}

// idOf returns 0 for one that is not a member.
func idOf(ctx context.Context, client *clientv3.Client, member *Member) (uint64, error) {
	if _, err := client.Get(ctx, "/"); err != nil { // before 3.5 the list itself may lag
		return 0, err
	}
	list, err := client.MemberList(ctx)
	if err != nil {
		return 0, err
	}
	for _, listed := range list.Members {
		if slices.Contains(listed.PeerURLs, member.peerURL()) {
			return listed.ID, nil
		}
	}
	return 0, nil
}

// Do is an operator's call, as with etcdctl.
func (c *Cluster) Do(op clientv3.Op) clientv3.OpResponse {
	c.t.Helper()
	response, err := c.Client().Do(c.t.Context(), op)
	if err != nil {
		c.t.Fatal(err)
	}
	return response
}

// StartWithRecord returns an etcd of one member that has a cluster record, and a registry on it.
func StartWithRecord(t testing.TB) (*Cluster, *registry.Registry) {
	t.Helper()
	etcd := Start(t, 1, func(config *embed.Config) { config.UnsafeNoFsync = true })
	store := etcd.Registry()
	if err := store.CreateCluster(t.Context(), "first", api.DefaultLayout(), time.Hour); err != nil {
		t.Fatal(err)
	}
	return etcd, store
}
