package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const (
	reportsFolder = "reported/"
	// stagedFolder holds the hosts' unconfirmed writes until the thaw.
	stagedFolder = "staged/"
	refillKey    = "refill"
	// beganKey is put with the record of a loss, and never again in that era.
	beganKey = "began"
)

// Report stores what a process knows after a loss: first its unconfirmed writes, and then the report that says that they are whole.
func (r *Registry) Report(ctx context.Context, view record.ClusterView, report record.Report, writes []record.Written) error {
	const writesPerKey = 200 // each may take 3 KB
	var parts []record.Entry
	for some := range slices.Chunk(writes, writesPerKey) {
		parts = append(parts, record.Entry{Path: fmt.Sprintf("%s%s/%06d", stagedFolder, view.Self.Identity, len(parts)), Value: record.Encode(some)})
	}
	parts = append(parts, record.Entry{Path: reportsFolder + view.Self.Identity, Value: record.Encode(report)})
	return inBatches(parts, func(part record.Entry) kv.Op { return r.put(part.Path, part.Value) }, func(puts []kv.Op) error {
		// The refill changes the era's record as it goes, which must not starve a long report.
		// A later loss takes the process off the list, and so still shuts it out.
		_, err := r.Write(ctx, Txn{Self: &view.Self, Then: puts})
		return err
	})
}

// inBatches sends one operation for each entry, in order, in as few transactions as etcd allows.
func inBatches(entries []record.Entry, op func(record.Entry) kv.Op, send func([]kv.Op) error) error {
	for len(entries) > 0 {
		var ops []kv.Op
		for size := 0; len(entries) > 0 && len(ops) < MaxCompares; entries = entries[1:] {
			if size += 2*len(entries[0].Path) + len(entries[0].Value); size > MaxTxnBytes && len(ops) > 0 {
				break
			}
			ops = append(ops, op(entries[0]))
		}
		if err := send(ops); err != nil {
			return err
		}
	}
	return nil
}

// Gathering is the reports of a freeze, and who could still make one.
type Gathering struct {
	Cluster record.ClusterView
	Reports []record.Report
	Roster  record.Roster
	Refill  record.Refill
}

// ReadReports reads the reports of the freeze in force.
func (r *Registry) ReadReports(ctx context.Context) (Gathering, error) {
	cluster, found, err := r.readWithCluster(ctx, r.getAll(reportsFolder), r.getAll(record.ListFolder), r.getAll(aliveFolder), r.get(refillKey))
	if err != nil {
		return Gathering{}, err
	}
	gathered := Gathering{Cluster: cluster, Roster: rosterOf(found[1], found[2])}
	gathered.Refill, _ = record.Decode[record.Refill](found.One(3).Version()) // an unreadable one has heard nobody
	for _, entry := range found[0] {
		report, _ := record.Decode[record.Report](entry.Version()) // an unreadable one answers for nobody
		report.Identity = nameIn(reportsFolder, entry)
		gathered.Reports = append(gathered.Reports, report)
	}
	return gathered, nil
}

// ReadRefills reads what the refills since an era had to go by.
func (r *Registry) ReadRefills(ctx context.Context, since string) (refills record.Refills, _ error) {
	found, err := r.ReadTested(ctx, r.get(refillKey), r.get(record.PastFolder+since), r.getAll(record.SkipsFolder))
	if err != nil {
		return refills, err
	}
	// An unreadable record has heard nobody, and vouches for nothing.
	refills.Last, _ = record.Decode[record.Refill](found.One(0).Version())
	refills.Past, _ = record.Decode[record.Past](found.One(1).Version())
	for _, entry := range found[2] {
		if skip, readable := record.Decode[record.Skip](entry.Version()); !readable || slices.Contains(skip.After, since) {
			refills.Skipped = append(refills.Skipped, skip.Refill)
		}
	}
	return refills, nil
}

// FirstLost returns the earliest of some writes that etcd lacks, or the zero one.
func (r *Registry) FirstLost(ctx context.Context, writes []record.Write) (first record.Write, _ error) {
	receipts := map[string]record.Entry{}
	for _, write := range writes {
		if _, isRead := receipts[write.Lane]; !isRead {
			found, err := r.ReadTested(ctx, r.get(record.ReceiptsFolder+write.Lane))
			if err != nil {
				return first, err
			}
			receipts[write.Lane] = found.One(0)
		}
		if receipts[write.Lane].Puts < write.Puts && (first.Revision == 0 || write.Revision < first.Revision) {
			first = write
		}
	}
	return first, nil
}

// ReadStaged delivers the unconfirmed writes that go with a report.
func (r *Registry) ReadStaged(ctx context.Context, identity string, deliver func(record.Written)) error {
	const keysPerRead = 32
	folder := stagedFolder + identity + "/"
	for from := folder; ; {
		found, err := r.Read(ctx, kv.Keys{Key: r.Key(from), End: kv.Prefix(r.Key(folder)).End}.GetWith(&pb.RangeRequest{Limit: keysPerRead}))
		if err != nil {
			return err
		}
		for _, entry := range found[0] {
			writes, readable := record.Decode[[]record.Written](entry.Version())
			if !readable {
				return record.Unreadable(r.Key(entry.Path))
			}
			for _, written := range writes {
				deliver(written)
			}
			from = entry.Path + "\x00"
		}
		if len(found[0]) < keysPerRead {
			return nil
		}
	}
}

// ReadReceipts returns the receipts of the lanes that etcd had when an era began, by lane.
func (r *Registry) ReadReceipts(ctx context.Context, era string) (map[string]record.Entry, error) {
	found, err := r.ReadTested(ctx, r.getAll(record.ReceiptsFolder), r.get(beganKey))
	if err != nil {
		return nil, err
	}
	began := found.One(1)
	receipts := slices.DeleteFunc(found[0], func(receipt record.Entry) bool { return began.Value == era && receipt.Created > began.Revision })
	return historyOf(0, record.Entry{}, record.Entry{}, receipts).Receipts, nil
}

// EndPass stores the outcome of a pass of the refill, unless a host has reported since its reports were read at that revision.
// If nothing is missing it ends the wait for slots where the freeze goes on for another reason than a move.
func (r *Registry) EndPass(ctx context.Context, view record.ClusterView, reportsAt int64, frozen record.Frozen, refill record.Refill, past record.Past) error {
	changes := []kv.Op{r.putFrozen(view, frozen), r.put(refillKey, record.Encode(refill))}
	if refill.Backup.Era != "" {
		changes = append(changes, r.put(record.PastFolder+refill.Backup.Era, record.Encode(past)))
	}
	if frozen.Moving { // the backup may be the only one to know of the move
		shut, _ := r.shutSlots(ctx, frozen, view.Stamp) // it needs no lease, so it cannot fail
		changes = append(changes, shut...)
	} else if frozen.Complete && frozen.Reason != record.Loss {
		changes = append(changes, r.remove(settlingKey))
	}
	noNewReport := kv.Prefix(r.Key(reportsFolder)).Revision(kv.Below, reportsAt+1)
	_, err := r.writeInEra(ctx, view, []kv.Cmp{noNewReport}, changes...)
	return err
}

// PutBackKeys stores keys of a backup, but none that etcd has written after a revision.
func (r *Registry) PutBackKeys(ctx context.Context, view record.ClusterView, entries []record.Entry, unlessAfter int64) error {
	return inBatches(entries, func(entry record.Entry) kv.Op {
		older := kv.One(r.Key(entry.Path)).Revision(kv.Below, unlessAfter+1)
		return kv.If([]kv.Cmp{older}, []kv.Op{r.put(entry.Path, entry.Value)}, nil)
	}, func(puts []kv.Op) error {
		_, err := r.writeInEra(ctx, view, nil, puts...)
		return err
	})
}

// PutBackSlot gives a slot that is still as it was seen the mark and the hold of another view. It reports whether it did.
func (r *Registry) PutBackSlot(ctx context.Context, cluster record.ClusterView, seen, wanted record.SlotView) (bool, error) {
	holder, mark := record.SlotPaths(cluster.Layout, seen.Slot)
	var changes []kv.Op
	if wanted.MarkVersion != seen.MarkVersion {
		changes = append(changes, r.put(mark, wanted.MarkVersion.Value))
	}
	if wanted.Held() {
		changes = append(changes, r.put(holder, wanted.HolderVersion.Value))
	} else if !wanted.HolderVersion.Exists() {
		changes = append(changes, r.remove(holder))
	}
	return r.changeSlot(ctx, cluster, seen, r.EraGuards(cluster), changes...)
}

// KeepSlots puts the key of each slot's last holder, under a lease of one reserve. That host replaces it if it returns with its claim.
// So no host's clock can shorten the time. Each mark is raised towards until, for a next holder whose clock is behind.
// A hold stays in place of that key. The mark then covers the time after it has ended.
func (r *Registry) KeepSlots(ctx context.Context, cluster record.ClusterView, slots []record.SlotView, until time.Time) error {
	for _, seen := range slots {
		var changes []kv.Op
		path, markPath := record.SlotPaths(cluster.Layout, seen.Slot)
		mark := seen.Mark
		if mark.Until = until; !seen.Held() {
			lease, err := r.grantReserve(ctx, cluster.Stamp) // one each, as a host that releases its slot revokes it
			if err != nil {
				return err
			}
			holder := record.Holder{Host: seen.Mark.Host, Since: seen.Mark.From, Process: seen.Mark.Process, Unheard: true}
			changes = append(changes, r.putLeased(path, record.Encode(holder), lease))
			mark.Until = seen.Mark.Until.Add(min(until.Sub(seen.Mark.Until), time.Hour)) // a clock that is ahead must not waste the slot
		}
		if mark.Until.After(seen.Mark.Until) {
			changes = append(changes, r.put(markPath, record.Encode(mark)))
		}
		if applied, err := r.changeSlot(ctx, cluster, seen, r.EraGuards(cluster), changes...); !applied {
			return cmp.Or(err, ErrClusterChanged)
		}
	}
	return nil
}
