package registry

import (
	"context"
	"encoding/json"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

// packAt is how many tenures of a slot have keys of their own before they are packed into one.
const packAt = 16

// historyFolder holds a slot's ended tenures: recent ones under their starts, and the rest under "packed".
func (r *Registry) historyFolder(slot api.Slot) string {
	return fmt.Sprintf("%shistory/%d/%d/", r.prefix, slot.Datacenter, slot.Worker)
}

// putMark stores a write's mark, and with it the tenure that it ends. History thus costs no call of its own.
func (r *Registry) putMark(key string, write SlotWrite) []clientv3.Op {
	mark, ended, ends := write.tenures()
	puts := []clientv3.Op{clientv3.OpPut(key, mark.encode())}
	if ends {
		name := fmt.Sprintf("%015d", ended.From)
		puts = append(puts, clientv3.OpPut(r.historyFolder(write.Seen.Slot)+name, encodeTenures(ended)))
	}
	return puts
}

// tenuresIn skips what it cannot read, which leaves a gap in the history.
func tenuresIn(found []*mvccpb.KeyValue) (tenures []tenure) {
	for _, kv := range found {
		var some []tenure
		if json.Unmarshal(kv.Value, &some) == nil {
			tenures = append(tenures, some...)
		}
	}
	return tenures
}

// SlotHistory reads who has held a slot, the present holder included.
func (r *Registry) SlotHistory(ctx context.Context, layout api.Layout, slot api.Slot) (api.SlotHistory, error) {
	holder, mark := r.slotKeys(layout, slot)
	cluster, found, err := r.readWithCluster(ctx, clientv3.OpGet(holder), clientv3.OpGet(mark), clientv3.OpGet(r.historyFolder(slot), clientv3.WithPrefix()))
	if err != nil {
		return api.SlotHistory{}, err
	}
	tenures := tenuresIn(found[2])
	if present, known := viewOf(slot, found[0], found[1]).presentTenure(cluster); known {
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
	folder := r.historyFolder(slot)
	packedKey := folder + "packed" // sorts after the digits of every other key
	found, err := r.read(ctx, clientv3.OpGet(folder, clientv3.WithRange(packedKey)))
	if err != nil || len(found[0]) < packAt {
		return err
	}
	loose := found[0]
	if found, err = r.read(ctx, clientv3.OpGet(packedKey)); err != nil {
		return err
	}
	tenures := trim(append(tenuresIn(found[0]), tenuresIn(loose)...))
	afterLast := string(loose[len(loose)-1].Key) + "\x00"
	// If the guard fails, another host has just done the same.
	_, err = r.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(packedKey), "=", versionOf(found[0]).Revision)},
		[]clientv3.Op{clientv3.OpPut(packedKey, encodeTenures(tenures...)), clientv3.OpDelete(folder, clientv3.WithRange(afterLast))}, nil)
	return err
}
