package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/internal/fleet/quota"
)

func (e *examination) checkEtcd(ctx context.Context, daemon *client.Client) (fleet api.Fleet) {
	var usage *api.EtcdStatus
	var members []api.EtcdMember
	var err error
	switch {
	case e.Etcd != nil:
		members = e.Etcd.ProbeMembers(ctx)
		fleet, usage, err = e.askEtcd(ctx)
	case e.status != nil:
		fleet, err = daemon.Fleet(ctx)
		if usage = e.status.Etcd; usage != nil {
			members = usage.Members
		}
	default:
		e.note("etcd", Warn, "not checked, as there is no daemon to ask", "start the daemon, or give doctor --etcd")
		return fleet
	}
	switch {
	case errors.Is(err, api.NoPerm) || errors.Is(err, api.NoAuth):
		e.note("etcd", Warn, "not checked, as the daemon does not let this user list the slots", "give doctor --user and --password-file, or --etcd")
	case err != nil:
		e.noteMessage("etcd", Fail, err.Error())
	case usage == nil:
		e.note("etcd", Warn, "reachable, but the daemon has not read its version and size yet", "run doctor again in a moment")
	case usage.QuotaBytes == 0:
		e.note("etcd", Warn, "reachable, but its version and size are unknown: "+usage.Error, "run doctor again in a moment")
	default:
		e.checkVersion(usage)
		e.checkLogin(usage)
		e.checkAlarms(usage)
		e.checkQuota(usage)
		e.checkCompaction(usage)
	}
	if !e.isBuiltIn() {
		e.checkMembers(members)
	}
	return fleet
}

func (e *examination) askEtcd(ctx context.Context) (api.Fleet, *api.EtcdStatus, error) {
	snapshot, err := e.Etcd.ListSlots(ctx)
	if err == nil {
		err = snapshot.Cluster.CheckID(e.ClusterID, e.Etcd.Name())
	}
	if err == nil && e.status != nil && e.status.ClusterID != "" && e.status.ClusterID != snapshot.Cluster.ID {
		err = fmt.Errorf("the local daemon is not in the cluster in %s, so their IDs can collide; give both the same --etcd and --etcd-prefix", e.Etcd.Name())
	}
	if err != nil {
		return api.Fleet{}, nil, err
	}
	usage, err := quota.Measure(ctx, e.Etcd)
	if err != nil {
		usage = api.EtcdStatus{Error: err.Error()}
	}
	return snapshot.Fleet(e.now), &usage, nil
}

func (e *examination) checkVersion(usage *api.EtcdStatus) {
	isOld := func(old string) bool { return strings.HasPrefix(usage.Version, old) }
	switch {
	case usage.Version == "":
		e.ok("etcd", "reachable, of a version that it does not tell")
	case slices.ContainsFunc([]string{"2.", "3.0.", "3.1.", "3.2.", "3.3."}, isOld):
		e.note("etcd", Warn, "reachable, but version "+usage.Version+" is older than any that snowflaked is tested on", "upgrade etcd to 3.4 or later")
	default:
		e.ok("etcd", "reachable, version %s", usage.Version)
	}
}

func (e *examination) checkMembers(members []api.EtcdMember) {
	when := ""
	if e.Etcd == nil {
		when = " when the daemon last asked"
	}
	for _, member := range members {
		switch {
		case member.OtherEtcd:
			e.note("etcd member", Fail, fmt.Sprintf("%s is not used: %s", member.URL, member.Error),
				"stop it and add it to the right etcd as a new member, or take it out of --etcd")
		case member.Error == "":
			e.ok("etcd member", "%s answered with a quorum%s", member.URL, when)
		default:
			e.note("etcd member", Warn, fmt.Sprintf("%s failed%s: %s", member.URL, when, member.Error),
				"repair or promote that member, or take it out of --etcd; daemons pass it over meanwhile")
		}
	}
}

func (e *examination) checkAlarms(usage *api.EtcdStatus) {
	const check = "etcd alarms"
	for _, alarm := range usage.Alarms {
		remedy := "replace the member that etcdctl alarm list names, then run etcdctl alarm disarm"
		if usage.Embedded {
			remedy = "restart with a larger --etcd-quota"
		} else if strings.Contains(alarm, "NOSPACE") {
			remedy = "compact and defragment etcd, then run etcdctl alarm disarm"
		}
		e.note(check, Fail, "etcd takes no writes: "+strings.TrimSpace(alarm), remedy)
	}
	if usage.AlarmsHidden {
		e.note(check, Warn, "not checked, as etcd does not show them to this user", "run etcdctl alarm list as root")
	} else if len(usage.Alarms) == 0 {
		e.ok(check, "none")
	}
}

func (e *examination) checkQuota(usage *api.EtcdStatus) {
	const check = "etcd quota"
	inUse := fmt.Sprintf("%.1f of %d MiB in use", float64(usage.UsedBytes)/(1<<20), usage.QuotaBytes>>20)
	switch warning := quota.Warning(usage); {
	case warning != "":
		e.noteMessage(check, Warn, warning)
	case usage.Estimated:
		e.note(check, Warn, inUse+" by a high estimate, as etcd tells neither its size nor its quota",
			"let the daemon reach /metrics on etcd's client URLs, or upgrade etcd to 3.6.12 or later")
	case usage.QuotaAssumed:
		e.note(check, Warn, inUse+", if --etcd-quota is right: etcd does not tell its quota",
			"let the daemon reach /metrics on etcd's client URLs, or see that --etcd-quota is etcd's --quota-backend-bytes")
	default:
		e.ok(check, "%s", inUse)
	}
}

func (e *examination) checkCompaction(usage *api.EtcdStatus) {
	const check = "etcd compaction"
	switch {
	case usage.Embedded:
		e.ok(check, "the embedded etcd compacts itself")
	case usage.NoCompaction == "":
		e.ok(check, "the daemons compact it when it needs room")
	case usage.Compacted:
		e.ok(check, "its history has been compacted; the daemons leave that to others, as %s", usage.NoCompaction)
	default:
		e.note(check, Warn, "its history has never been compacted, so it fills up; the daemons do not do it, as "+usage.NoCompaction,
			"start etcd with --auto-compaction-retention=5m; if it has that already, check again once that time has passed")
	}
}
