package countersim

import (
	"errors"
	"testing"
	"time"

	"snowflaked/daemon/internal/recovery/journal"
)

// writeBackJournal is the kernel putting it on the disk in its own time.
func writeBackJournal(h *host) {
	h.disk.Files.Set(journal.FileName, h.disk.Files.Get(journal.FileName))
}

// The only backup that comes to the second refill is of the era that b's state file still names.
func TestStateFileOfAnEarlierEraLowersNoNeed(t *testing.T) {
	for name, counts := range map[string]bool{"its host counts": true, "its host only watches": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
				keeper.mustAdd("orders")
				time.Sleep(backedUp)
				b.withDisk(func() { b.disk.Failure = errors.New("no flush") })
				w.locked(func() {
					w.onWrite = func(*process) {
						if w.era.Frozen != nil && w.era.Frozen.Complete {
							keeper.cutOffUntil, w.onWrite = w.now()+time.Hour, nil
						}
					}
				})
				w.wipe()
				time.Sleep(2 * leaseTTL)
				second := w.joined(w.addHost)
				w.expectHealed()
				if time.Sleep(leaseTTL); counts {
					b.mustAdd("orders")
				} else {
					second.mustAdd("orders")
				}
				time.Sleep(leaseTTL) // the second backup confirms it
				second.crash()
				then(writeBackJournal, (*host).losePower)(b.host)
				b.withDisk(func() { b.disk.Failure = nil })

				w.wipe()
				b.launch()
				keeper.cutOff(0)
				w.expectOperator(keeper)
			})
		})
	}
}
