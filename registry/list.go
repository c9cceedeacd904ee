package registry

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const (
	aliveFolder = "alive/"
	// keptReceipts of ended processes let a host that was away test its last write, and a backup know an old snapshot.
	keptReceipts = 16_384
)

func nameIn(folder string, entry record.Entry) string { return strings.TrimPrefix(entry.Path, folder) }

func listingOf(entry record.Entry) record.Listing {
	listing, readable := record.Decode[record.Listing](entry.Version())
	listing.Identity, listing.Created, listing.Revision = nameIn(record.ListFolder, entry), entry.Created, entry.Revision
	listing.Counting = listing.Counting || !readable
	return listing
}

func listingsOf(entries []record.Entry) (listed []record.Listing) {
	for _, entry := range entries {
		listed = append(listed, listingOf(entry))
	}
	return listed
}

func aliveOf(entry record.Entry) record.Alive {
	alive, _ := record.Decode[record.Alive](entry.Version()) // the key alone shows life
	alive.Identity, alive.Created = nameIn(aliveFolder, entry), entry.Created
	return alive
}

func rosterOf(listed, alive []record.Entry) record.Roster {
	roster := record.Roster{Listed: listingsOf(listed), Alive: make(map[string]record.Alive, len(alive))}
	for _, entry := range alive {
		roster.Alive[nameIn(aliveFolder, entry)] = aliveOf(entry)
	}
	return roster
}

// ReadRoster reads the list of hosts.
func (r *Registry) ReadRoster(ctx context.Context) (record.Roster, error) {
	found, err := r.Read(ctx, r.getAll(record.ListFolder), r.getAll(aliveFolder))
	if err != nil {
		return record.Roster{}, err
	}
	return rosterOf(found[0], found[1]), nil
}

// Enlistment puts a process on the list, or brings its entry up to date.
type Enlistment struct {
	Listing record.Listing
	Alive   record.Alive
	Lease   record.Lease
	// Ended lists earlier identities of the host, whose keys are removed.
	Ended []string
	// Doubtful lists those of a state directory that this one may be a copy of. They are struck off unless they are alive.
	Doubtful []string
}

// Enlist fails with etcdconn.ErrLeaseLost if the lease is gone.
func (r *Registry) Enlist(ctx context.Context, view record.ClusterView, e Enlistment) error {
	self := view.Self
	changes := []kv.Op{r.putLeased(aliveFolder+self.Identity, record.Encode(e.Alive), e.Lease)}
	// A new revision of the entry has to wait for a backup.
	if self.Listing.Created == 0 || self.Listing.Counting != e.Listing.Counting {
		changes = append(changes, r.put(record.ListFolder+self.Identity, record.Encode(e.Listing)))
	}
	if !e.Alive.Willing || self.Lease != e.Lease {
		changes = append(changes, r.remove(record.BackupsFolder+self.Identity))
	}
	for _, identity := range e.Ended {
		changes = append(append(changes, r.removeHost(identity)...), r.remove(blocksFolder+identity))
	}
	for _, identity := range e.Doubtful {
		changes = append(changes, r.strikeOff(identity))
	}
	_, err := r.writeInEra(ctx, view, nil, changes...)
	return err
}

func (r *Registry) removeHost(identity string) []kv.Op {
	return []kv.Op{r.remove(record.ListFolder + identity), r.remove(aliveFolder + identity), r.remove(record.BackupsFolder + identity)}
}

// Leave takes this process off the list. None of its writes for counters or slots can be applied afterwards.
func (r *Registry) Leave(ctx context.Context) error {
	_, err := r.change(ctx, r.removeHost(r.Identity())...)
	return err
}

func (r *Registry) strikeOff(identity string, when ...kv.Cmp) kv.Op {
	return kv.If(append(when, r.createdAt(aliveFolder+identity, 0)), []kv.Op{r.remove(record.ListFolder + identity)}, nil)
}

// StrikeOff takes processes off the list, unless they are alive or may hold blocks. That shuts them out until they are listed again.
func (r *Registry) StrikeOff(ctx context.Context, view record.ClusterView, identities []string) error {
	var changes []kv.Op
	for _, identity := range identities {
		changes = append(changes, r.strikeOff(identity, r.createdAt(blocksFolder+identity, 0)))
	}
	return r.writeEachInEra(ctx, view, changes)
}

// CountList says whether a listed process is dead, and whether receipts are due to be pruned, without reading either.
func (r *Registry) CountList(ctx context.Context) (someDead, manyReceipts bool, err error) {
	var counts []kv.Op
	for _, folder := range []string{record.ListFolder, aliveFolder, record.ReceiptsFolder} {
		counts = append(counts, kv.Prefix(r.Key(folder)).Count())
	}
	response, err := r.send(ctx, nil, counts, nil)
	if err != nil {
		return false, false, err
	}
	count := func(n int) int64 { return response.Responses[n].GetResponseRange().GetCount() }
	return count(0) > count(1), count(2) > keptReceipts+count(0)*maxLanes+MaxOps, nil
}

// PruneReceipts removes the oldest receipts of the processes that are not on the list.
func (r *Registry) PruneReceipts(ctx context.Context, view record.ClusterView) error {
	found, err := r.Read(ctx, r.getAll(record.ReceiptsFolder), r.getAll(record.ListFolder), r.get(record.PrunedKey))
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, entry := range found[1] {
		listed[nameIn(record.ListFolder, entry)] = true
	}
	ended := slices.DeleteFunc(found[0], func(receipt record.Entry) bool {
		identity, _, _ := strings.Cut(nameIn(record.ReceiptsFolder, receipt), "/")
		return listed[identity] || receipt.Lease != 0
	})
	slices.SortFunc(ended, func(a, b record.Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	ended = ended[:min(max(len(ended)-keptReceipts, 0), MaxOps-2)]

	pruned, _ := record.Decode[record.Pruned](found.One(2).Version())
	if pruned.Era != view.Era.ID {
		pruned = record.Pruned{Era: view.Era.ID}
	}
	var changes []kv.Op
	for _, receipt := range ended {
		changes, pruned.Revision = append(changes, r.remove(receipt.Path)), max(pruned.Revision, receipt.Revision)
		pruned.Identity = max(pruned.Identity, record.Write{Lane: nameIn(record.ReceiptsFolder, receipt)}.Identity())
	}
	// A process that has come back meanwhile needs its receipts.
	nobodyJoined := kv.Prefix(r.Key(record.ListFolder)).Created(kv.Below, view.Revision+1)
	guards := append(r.Unchanged(record.PrunedKey, found.One(2).Version()), nobodyJoined)
	_, err = r.writeInEra(ctx, view, guards, append(changes, r.put(record.PrunedKey, record.Encode(pruned)))...)
	return err
}
