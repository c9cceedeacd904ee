package registry

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// backedUp is the keys and folders that a backup holds, in etcd's order. The rest can be made again.
var backedUp = []string{
	record.BackupsFolder, record.CountersFolder, record.EraKey, record.FloorsFolder, record.HistoryFolder, record.SlotlessFolder,
	record.ListFolder, stampKey, record.MarksFolder, record.PastFolder, record.PrunedKey, record.ReceiptsFolder, record.SequencesFolder, record.SkipsFolder, record.SlotsFolder,
}

func isBackedUp(path string) bool {
	return slices.ContainsFunc(backedUp, func(kept string) bool { return path == kept || isFolder(kept) && strings.HasPrefix(path, kept) })
}

func isFolder(path string) bool { return path == "" || strings.HasSuffix(path, "/") }

func backupsOf(entries []record.Entry, era string) (backups []record.Backup) {
	for _, entry := range entries {
		if key, _ := record.Decode[record.BackupKey](entry.Version()); key.Era == era && era != "" {
			backups = append(backups, record.Backup{BackupKey: key, Identity: nameIn(record.BackupsFolder, entry), Created: entry.Created})
		}
	}
	return backups
}

// StartBackup says that this process keeps a backup, unless another has begun to since the view was read.
// If displaced is not empty, that process no longer does.
func (r *Registry) StartBackup(ctx context.Context, view record.ClusterView, key record.BackupKey, displaced string) error {
	changes := []kv.Op{r.putLeased(record.BackupsFolder+view.Self.Identity, record.Encode(key), view.Self.Lease)}
	if displaced != "" {
		changes = append(changes, r.remove(record.BackupsFolder+displaced))
	}
	nobodyBegan := kv.Prefix(r.Key(record.BackupsFolder)).Created(kv.Below, view.Revision+1)
	_, err := r.writeInEra(ctx, view, []kv.Cmp{nobodyBegan}, changes...)
	return err
}

// ConfirmBackup says how far this process's backup has got, provided that it still keeps one.
func (r *Registry) ConfirmBackup(ctx context.Context, view record.ClusterView, own record.Backup) error {
	path := record.BackupsFolder + own.Identity
	_, err := r.writeInEra(ctx, view, []kv.Cmp{r.createdAt(path, own.Created)}, r.putLeased(path, record.Encode(own.BackupKey), view.Self.Lease))
	return err
}

// watched returns keys and folders.
func (r *Registry) watched(paths ...string) (ranges []kv.Watched) {
	for _, path := range paths {
		keys := kv.One(r.Key(path))
		if isFolder(path) {
			keys = kv.Prefix(r.Key(path))
		}
		ranges = append(ranges, kv.Watched{Keys: keys})
	}
	return ranges
}

// watch delivers the changes after a revision, until deliver is done. A deleted key has no puts.
func (r *Registry) watch(ctx context.Context, after int64, ranges []kv.Watched, deliver func([]record.Entry) (done bool)) error {
	return r.Watch(ctx, after+1, ranges, func(events []*mvccpb.Event) bool {
		entries := make([]record.Entry, len(events))
		for n, event := range events {
			entries[n] = r.entryOf(event.Kv)
		}
		return deliver(entries)
	})
}

// wantedKey is put by whoever waits for a backup of writes that may not be news any more.
const wantedKey = "backup-wanted"

// AskForBackup makes a write that the backups take in at once, with all that came before it.
func (r *Registry) AskForBackup(ctx context.Context) (record.Write, error) {
	return r.change(ctx, r.put(wantedKey, ""))
}

// AwaitChange returns once there is something to back up after a revision. The backups' own writes do not count.
// With awaitedOnly, only a change counts that a host may be waiting for.
func (r *Registry) AwaitChange(ctx context.Context, after int64, awaitedOnly bool) error {
	paths := []string{record.BackupsFolder, record.EraKey, record.ListFolder, record.SlotsFolder, wantedKey}
	if !awaitedOnly {
		paths = append(paths, record.CountersFolder, record.FloorsFolder, record.MarksFolder, record.SequencesFolder)
	}
	return r.watch(ctx, after, r.watched(paths...), func(entries []record.Entry) bool { return slices.ContainsFunc(entries, IsNews) })
}

// IsNews reports whether a change is more than a receipt or a backup's confirmation.
func IsNews(change record.Entry) bool {
	confirms := strings.HasPrefix(change.Path, record.BackupsFolder) && change.Puts > 1
	return !confirms && !strings.HasPrefix(change.Path, record.ReceiptsFolder)
}

// ErrFarBehind means that a new copy costs less than following etcd's history, or that the history is gone.
var ErrFarBehind = errors.New("the backup is far behind etcd")

// Follow returns the last change of each key that a backup holds, after a revision and up to a write of this process.
func (r *Registry) Follow(ctx context.Context, after int64, through record.Write) ([]record.Entry, error) {
	const maxRevisions, maxKeys = 100_000, 200_000
	if through.Revision-after > maxRevisions {
		return nil, ErrFarBehind
	}
	last := map[string]record.Entry{}
	err := r.watch(ctx, after, r.watched(""), func(entries []record.Entry) bool {
		for _, entry := range entries {
			if entry.Revision <= through.Revision && isBackedUp(entry.Path) {
				last[entry.Path] = entry
			}
		}
		return len(last) > maxKeys || len(entries) > 0 && entries[len(entries)-1].Revision >= through.Revision
	})
	if etcdconn.IsCompacted(err) || len(last) > maxKeys {
		return nil, ErrFarBehind
	}
	return slices.AppendSeq(make([]record.Entry, 0, len(last)), maps.Values(last)), err
}

// Copy delivers every key that a backup holds, in order, as it was at a revision.
func (r *Registry) Copy(ctx context.Context, revision int64, deliver func([]record.Entry) error) (err error) {
	for _, path := range backedUp {
		end := path + "\x00"
		if isFolder(path) {
			end = kv.Prefix(path).End
		}
		for at := (Cursor{}); !at.Done; {
			var page []record.Entry
			if page, at, err = r.Page(ctx, path, end, at, revision); err == nil {
				err = deliver(page)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// ContentsOf reads the keys of a backup that has got up to a revision, by folder.
func ContentsOf(revision int64, in func(folder string) []record.Entry) record.Contents {
	singles := Found{in(record.EraKey), in(record.PrunedKey), in(stampKey)}
	contents := record.Contents{
		History: historyOf(revision, singles.One(0), singles.One(1), in(record.ReceiptsFolder)),
		Listed:  listingsOf(in(record.ListFolder)), Slots: record.SlotsOf(in(record.SlotsFolder), in(record.MarksFolder)), Slotless: map[string]string{},
		Past: record.Past{Updated: map[string]int64{}},
	}
	contents.Stamp, _ = record.Decode[record.LogStamp](singles.One(2).Version()) // an unreadable one is of no etcd
	for _, entry := range in(record.PastFolder) {
		past, _ := record.Decode[record.Past](entry.Version()) // an unreadable one vouches for nothing
		for identity, updated := range past.Updated {
			contents.Past.Updated[identity] = max(contents.Past.Updated[identity], updated)
		}
		contents.Past.Pruned = max(contents.Past.Pruned, past.Pruned)
	}
	for _, backup := range backupsOf(in(record.BackupsFolder), contents.Era.ID) {
		if contents.Keepers = append(contents.Keepers, backup.Identity); backup.Member {
			contents.Members = append(contents.Members, backup.Identity)
		}
	}
	for _, entry := range in(record.SlotlessFolder) {
		if report, _ := record.Decode[record.HostReport](entry.Version()); !report.Listed { // an unreadable one may be any daemon's
			contents.Slotless[nameIn(record.SlotlessFolder, entry)] = report.Host
		}
	}
	return contents
}
