package health

import (
	"cmp"
	"fmt"

	"snowflaked/api"
)

// AwaitingEtcd is a daemon whose first round has not ended.
type AwaitingEtcd struct{ Where string }

func (c AwaitingEtcd) String() string {
	return "waiting for a first answer from " + c.Where
}

// EtcdFailed is a round that etcd did not see through. The error names the remedy.
type EtcdFailed struct{ Err error }

func (c EtcdFailed) String() string {
	return c.Err.Error()
}

// Unexamined is an etcd that can be read, but takes no record of its history.
type Unexamined struct{}

func (Unexamined) String() string {
	return "etcd takes no writes, so no slot can be acquired; check its quota and this user's rights (see: snowflaked doctor)"
}

// ClusterIDChanged is a running daemon whose --cluster-id no longer fits.
type ClusterIDChanged struct{ ID string }

func (c ClusterIDChanged) String() string {
	return fmt.Sprintf("the cluster's id changed to %q, so the next start will exit; find out how etcd lost its data, then update --cluster-id", c.ID)
}

// OtherCluster is flags that lead away from the state directory's cluster. It ends the daemon.
type OtherCluster struct {
	StateDir          string
	HomeID, HomeWhere string
	FoundID, Where    string // FoundID is empty if there is no cluster, or it was not looked for
}

func (c OtherCluster) String() string {
	found, move := "where that cluster is not", "run: snowflaked recover --state-dir "+c.StateDir
	if c.FoundID != "" {
		found, move = "which has cluster "+c.FoundID, "give --cluster-id "+c.FoundID+", or "+move
	}
	return fmt.Sprintf("the state directory %s belongs to cluster %s in %s, but the flags lead to %s, %s; IDs and counters would repeat there, "+
		"so correct --etcd, --etcd-prefix or --standalone; to move this host on purpose, %s",
		c.StateDir, c.HomeID, cmp.Or(c.HomeWhere, "the etcd that it last used"), c.Where, found, move)
}

func (c OtherCluster) Error() string { return c.String() }

// RecordLost is evidence of lost history: the cluster record is gone, or is that of FoundID.
type RecordLost struct{ HomeID, FoundID string }

func (c RecordLost) String() string {
	if c.FoundID == "" {
		return "etcd lost the record of cluster " + c.HomeID
	}
	return fmt.Sprintf("etcd lost cluster %s, and cluster %s was created in its place", c.HomeID, c.FoundID)
}

// MarkLost is evidence of lost history: a slot's mark is lower than etcd had shown it.
type MarkLost struct{ Slot api.Slot }

func (c MarkLost) String() string {
	return fmt.Sprintf("etcd lost the mark of slot %s", c.Slot)
}

// StandaloneCopy is evidence of lost history: a standalone host's counters may be older than those it handed out.
type StandaloneCopy struct{ RolledBack, EtcdLost bool }

func (c StandaloneCopy) String() string {
	switch {
	case c.EtcdLost:
		return "the state directory has lost its etcd/"
	case c.RolledBack:
		return "the state directory was rolled back"
	}
	return "the state directory is a copy or a restored backup"
}

// StrayEtcd is evidence of lost history: a standalone host's etcd/ may have been restored by itself.
type StrayEtcd struct{}

func (StrayEtcd) String() string {
	return "the state directory has an etcd/, but its state file was missing or unreadable, so its counters may be from a backup"
}
