package health

import (
	"cmp"
	"fmt"

	"snowflaked/api"
	"snowflaked/daemon/internal/tally"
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
		"so correct --join, --etcd, --etcd-prefix or --standalone; to move this host on purpose, %s",
		c.StateDir, c.HomeID, cmp.Or(c.HomeWhere, "the etcd that it last used"), c.Where, found, move)
}

func (c OtherCluster) Error() string { return c.String() }

// RecordLost is a cluster record that is gone, or is that of FoundID.
type RecordLost struct{ HomeID, FoundID string }

func (c RecordLost) String() string {
	if c.FoundID == "" {
		return "etcd lost the record of cluster " + c.HomeID
	}
	return fmt.Sprintf("etcd lost cluster %s, and cluster %s was created in its place", c.HomeID, c.FoundID)
}

// Loss is the evidence that etcd has lost history.
type Loss struct{ Evidence tally.Evidence }

var evidenceWords = map[tally.Evidence]string{
	tally.WriteLost:           "etcd has lost a write that it had acknowledged",
	tally.EraReplaced:         "etcd was wiped, replaced, or restored to before an earlier loss",
	tally.LogRestarted:        "etcd's log has started again, so it was restored",
	tally.KeysCopied:          "the keys were restored or copied from another etcd or prefix",
	tally.KeysOverwritten:     "a dump of the keys was put over the ones in use",
	tally.DirectoryCopied:     "the state directory is a copy or a restored backup",
	tally.DirectoryRolledBack: "the state directory was rolled back",
	tally.EtcdFolderLost:      "the state directory has lost its etcd/",
	tally.StateFileLost:       "the state directory has an etcd/, but its state file was missing or unreadable, so its counters may be from a backup",
}

// String gives the evidence itself for a state directory of format 2, which stored the words.
func (c Loss) String() string { return cmp.Or(evidenceWords[c.Evidence], string(c.Evidence)) }

// AwaitingBackup is a host whose place on the list is not yet in another host's backup.
type AwaitingBackup struct{}

func (AwaitingBackup) String() string {
	return "waiting for another host's backup to list this one; retry shortly, as that takes a moment, or one --lease-ttl if that host has just died"
}

// Code implements Refusal.
func (AwaitingBackup) Code() api.Code { return api.Unavailable }

// BackupFailed is a host that cannot keep its backup.
type BackupFailed struct{ Err error }

func (c BackupFailed) String() string {
	return fmt.Sprintf("this host cannot keep a backup (%v); free or repair its disk, and meanwhile another host takes over", c.Err)
}

// JournalFailed is a host that cannot store its unconfirmed writes.
type JournalFailed struct{ Err error }

func (c JournalFailed) String() string {
	return fmt.Sprintf("this host cannot store its latest writes (%v), so a crash would make it forget them; free or repair its disk", c.Err)
}
