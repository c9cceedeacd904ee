package clustertest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
	"snowflaked/daemon/doctor"
)

func TestKilledLeaderFailsNoRequest(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	hosts := etcd.startHosts(2)
	finish := demandIDs(t, hosts...)
	etcd.Leader().Stop()
	for _, host := range hosts {
		etcd.awaitRegistered(awaitExtension(t, host))
	}
	etcd.host("").Start()
	finish()
}

func TestLostQuorumFailsNoRequestWhileTheReservationLasts(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	host := etcd.host("").Start()
	awaitExtension(t, host)
	finish := demandIDs(t, host)
	etcd.Members[0].Stop()
	etcd.Members[1].Stop()
	awaitDegraded(t, host, "no quorum")
	check(t, mentions(daemontest.Show(host.Dial().Do("INCR", "orders")), "-UNAVAILABLE"))
	etcd.Start()
	etcd.awaitRegistered(awaitExtension(t, host))
	finish()
}

func TestBlackHoledEndpointIsDroppedAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	hole := etcd.Members[0].Link()
	urls := []string{hole.URL(), etcd.Members[1].URL(), etcd.Members[2].URL()}
	host := etcd.hostAt("", urls...).Start()
	awaitExtension(t, host)
	finish := demandIDs(t, host)
	hole.Cut()

	conn := host.Dial()
	daemontest.Eventually(t, "twelve reads in a row, which would include the silent member", func() (err error) {
		for n := 0; n < 12 && err == nil; n++ {
			err = conn.Do("GET", "orders").Err()
		}
		return err
	})
	etcd.awaitRegistered(awaitExtension(t, host))
	daemontest.New(t, urls...).Start()
	finish()
}

func TestFullEtcdIsAnnouncedAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	const quota, chunk = 4 << 20, 64 << 10
	etcd := settledSite(t, 3, withQuota(quota))
	ballast := clientv3.OpPut("/neighbour", strings.Repeat("x", chunk))
	for range quota * 55 / 100 / chunk {
		etcd.do(ballast)
	}
	etcd.Defragment() // it brings every member's size up to date, which the daemon reads only once a minute
	host := etcd.host("")
	host.Config.LeaseTTL *= 2 // a full etcd grants no new lease
	host.Start()
	daemontest.Eventually(t, "the warning", func() error {
		return mentions(fmt.Sprint(host.AwaitState(api.Serving).Warnings), "of its quota of 4 MiB", "--auto-compaction-retention")
	})
	awaitExtension(t, host)
	finish := demandIDs(t, host)

	etcd.must("the alarm", func(ctx context.Context) error {
		if _, err := etcd.operator.Do(ctx, ballast); !errors.Is(err, rpctypes.ErrNoSpace) {
			return errors.Join(errors.New("there is still room"), err)
		}
		return nil
	})
	// An older etcd does not look for writes in a nested transaction, which all of the daemon's are in.
	nested := clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("/neighbour", "")}, nil)}, nil)
	if _, err := etcd.operator.Do(t.Context(), nested); err == nil {
		awaitExtension(t, host)
	} else {
		useUpHalf(host)
		awaitDegraded(t, host, "is full", "alarm disarm")
	}

	etcd.reclaimSpace()
	etcd.awaitRegistered(awaitExtension(t, host))
	finish()
}

// commit brings the first member's size up to date: etcd commits its database before it hashes it.
func (s *site) commit() {
	s.t.Helper()
	s.must("a commit", func(ctx context.Context) error {
		_, err := pb.NewMaintenanceClient(s.operator.ActiveConnection()).Hash(ctx, &pb.HashRequest{})
		return err
	})
}

// reclaimSpace does what the message about a full etcd says.
func (s *site) reclaimSpace() {
	s.t.Helper()
	s.Compact()
	daemontest.Eventually(s.t, "smaller files", func() error {
		s.Defragment()
		for _, member := range s.Members {
			if size := s.Status(member).DbSize; size > member.Config.QuotaBackendBytes/2 {
				return fmt.Errorf("%d bytes are left", size)
			}
		}
		return nil
	})
	s.must("the alarm's end", func(ctx context.Context) error {
		_, err := s.operator.AlarmDisarm(ctx, &clientv3.AlarmMember{})
		return err
	})
}

func TestDoctorNamesASickMemberAndAnAlarm(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	sick := etcd.Follower()
	etcd.must("the alarm", func(ctx context.Context) error {
		alarm := &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, MemberID: etcd.Status(sick).Header.MemberId, Alarm: pb.AlarmType_NOSPACE}
		_, err := pb.NewMaintenanceClient(etcd.operator.ActiveConnection()).Alarm(ctx, alarm)
		return err
	})
	sick.Isolate()
	host := doctor.Host{Daemon: client.Options{Socket: filepath.Join(t.TempDir(), "none"), Patience: -1}, StateDir: t.TempDir(), Etcd: etcd.registry}
	daemontest.Eventually(t, "the findings", func() error {
		return mentions(fmt.Sprint(doctor.Examine(t.Context(), host)), "etcd member warn "+sick.URL()+" failed: etcdserver: no leader",
			"etcd member ok "+etcd.Leader().URL(), "etcd alarms fail", "NOSPACE", "alarm disarm")
	})
}
