package countersim

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/record"
)

// Each story goes on from a SET that etcd has applied and not answered. next has another host count on from it.
func TestWriteThatFollowsAnUnansweredOneStands(t *testing.T) {
	for name, story := range map[string]func(w *world, sender *process, before snapshot, next func()){
		"its host crashes": func(w *world, sender *process, _ snapshot, next func()) {
			sender.crash()
			next()
			w.wipe()
			sender.launch()
		},
		"a restored etcd lacks it": func(w *world, sender *process, before snapshot, next func()) {
			next()
			w.hosts[2].cutOff(leaseTTL / 2)
			// So it asks about its write before any host has found the loss.
			sender.onlyLets(func(request *pb.TxnRequest) bool { return puts(request, record.ReceiptsFolder) })
			w.lose(restore, before, 0)
			time.Sleep(leaseTTL / 2)
			sender.onlyLets(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper, a, b, seats := w.hosts[0], w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup), named("seats")
				b.mustAdd("orders")
				a.change(counter.Op{Kind: counter.Set, Key: seats, Value: 100})
				time.Sleep(backedUp)
				keeper.cutOff(time.Hour)
				before := w.save()
				a.once(record.CountersFolder, fate{answerDelay: time.Minute})
				w.workers.Go(func() { a.change(counter.Op{Kind: counter.Set, Key: seats, Value: 90}) })
				if !w.until(time.Second/2, func() bool { return w.counter(seats.Path()).Value == 90 }) {
					t.Fatal("etcd has not applied it")
				}
				story(w, a, before, func() { b.change(counter.Op{Kind: counter.Add, Key: seats, Value: 1}) })
				keeper.cutOff(0)
				w.expectHealed()
			})
		})
	}
}

func TestExpiryThatFollowsAnUnansweredShorteningStands(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, a, b := w.hosts[0], w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup)
		expireIn := func(hours int64) counter.Op {
			return counter.Op{Kind: counter.Expire, Key: named("orders"), Flags: counter.ExpireIn, ExpiryMs: hours * time.Hour.Milliseconds()}
		}
		w.share(a, b)
		a.change(expireIn(1))
		b.change(expireIn(100))
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		a.once(record.CountersFolder, fate{answerDelay: time.Minute})
		w.workers.Go(func() { a.change(expireIn(2)) }) // it takes that for an extension
		time.Sleep(100 * time.Millisecond)
		a.crash()
		b.mustAdd("orders")
		w.wipe()
		a.launch()
		keeper.cutOff(0)
		w.expectHealed()
	})
}
