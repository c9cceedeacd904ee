package registry

import (
	"context"
	"fmt"

	"snowflaked/api"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// historyFolder holds a slot's ended tenures: recent ones under their starts, and the rest under "packed".
func historyFolder(slot api.Slot) string {
	return fmt.Sprintf("%s%d/%d/", record.HistoryFolder, slot.Datacenter, slot.Worker)
}

// putMark stores a write's mark, and with it the tenure that it ends. History thus costs no call of its own.
func (r *Registry) putMark(path string, write record.SlotWrite) []kv.Op {
	mark, ended, ends := write.Tenures()
	puts := []kv.Op{r.put(path, record.Encode(mark))}
	if ends {
		puts = append(puts, r.put(fmt.Sprintf("%s%015d", historyFolder(write.Seen.Slot), ended.From), record.Encode([]record.Tenure{ended})))
	}
	return puts
}

// tenuresIn skips what it cannot read, which leaves a gap in the history.
func tenuresIn(found []record.Entry) (tenures []record.Tenure) {
	for _, entry := range found {
		if some, readable := record.Decode[[]record.Tenure](entry.Version()); readable {
			tenures = append(tenures, some...)
		}
	}
	return tenures
}

// SlotHistory reads who has held a slot, the present holder included.
func (r *Registry) SlotHistory(ctx context.Context, layout api.Layout, slot api.Slot) (api.SlotHistory, error) {
	holder, mark := record.SlotPaths(layout, slot)
	cluster, found, err := r.readWithCluster(ctx, r.get(holder), r.get(mark), r.getAll(historyFolder(slot)))
	if err != nil {
		return api.SlotHistory{}, err
	}
	tenures := tenuresIn(found[2])
	if present, known := record.SlotOf(slot, found.One(0), found.One(1)).PresentTenure(cluster); known {
		tenures = append(tenures, present)
	}
	history := api.SlotHistory{Tenures: make([]api.Tenure, len(tenures))}
	for n, t := range tenures {
		history.Tenures[n] = api.Tenure{Host: t.Host, FromMs: t.From, UntilMs: t.Until}
	}
	return history, nil
}

// PackHistory brings a slot's history within its limits. A host calls it for each slot that it acquires.
func (r *Registry) PackHistory(ctx context.Context, slot api.Slot) error {
	folder := historyFolder(slot)
	packed := folder + "packed" // sorts after the digits of every other key
	found, err := r.Read(ctx, kv.Keys{Key: r.Key(folder), End: r.Key(packed)}.Get())
	if err != nil || len(found[0]) < record.PackAt {
		return err
	}
	loose := found[0]
	if found, err = r.Read(ctx, r.get(packed)); err != nil {
		return err
	}
	tenures := record.Trim(append(tenuresIn(found[0]), tenuresIn(loose)...))
	afterLast := r.Key(loose[len(loose)-1].Path) + "\x00"
	// If the guard fails, another host has just done the same.
	_, err = r.Write(ctx, Txn{
		When: []kv.Cmp{kv.One(r.Key(packed)).Revision(kv.Is, found.One(0).Revision)},
		Then: []kv.Op{r.put(packed, record.Encode(tenures)), kv.Keys{Key: r.Key(folder), End: afterLast}.Delete()},
	})
	return err
}
