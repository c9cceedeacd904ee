package clustertest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"snowflaked/api"
)

func TestSequencesAreUniqueAcrossHostsAndIncreaseOnEachAcrossRestarts(t *testing.T) {
	t.Parallel()
	hosts := settledSite(t, 1).startHosts(3)
	drawn := make([][]int64, len(hosts))
	for range 2 {
		var drawers sync.WaitGroup
		for n, host := range hosts {
			client := host.Client()
			drawers.Go(func() {
				for count := 1; count <= 100; count++ {
					numbers, err := client.NextSeqN(t.Context(), "invoices", count)
					if err != nil && !errors.Is(err, api.Unavailable) || err == nil && len(numbers) != count {
						t.Errorf("asked for %d, got %d and %v", count, len(numbers), err)
					}
					drawn[n] = append(drawn[n], numbers...)
				}
			})
		}
		drawers.Wait()
		hosts[0].Kill()
		hosts[0].Start()
	}
	seen := map[int64]bool{}
	for n, numbers := range drawn {
		for i, number := range numbers {
			if seen[number] || i > 0 && number <= numbers[i-1] {
				t.Fatalf("host %d gave %d twice or out of order", n, number)
			}
			seen[number] = true
		}
	}
	if !seen[1] {
		t.Error("the sequence did not start at 1")
	}
}

func TestSequenceRunsOnThroughAnOutageUntilItsBlocksAreUsedUp(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	conn := host.Dial()
	expect(t, conn, ":1", "NEXTSEQ", "invoices")
	etcd.Stop()
	for number := 2; number <= 100; number++ {
		expect(t, conn, fmt.Sprint(":", number), "NEXTSEQ", "invoices")
	}
	expectRefusal(t, conn, api.Unavailable, "NEXTSEQ", "invoices")
	etcd.Start()
	expect(t, conn, ":101", "NEXTSEQ", "invoices")
}

func TestSequenceCannotBeLowered(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	conn := etcd.host("").Start().Dial()
	check(t, ask(t, conn, "SEQFLOOR", "invoices", "5000").Err())
	check(t, ask(t, conn, "SEQFLOOR", "invoices", "10").Err())
	expect(t, conn, "+OK", "SET", "invoices", "10")
	expect(t, conn, ":1", "DEL", "invoices")
	etcd.awaitValue(prefix+"sequences/invoices", `{"value":5000}`)
	expect(t, conn, ":5001", "NEXTSEQ", "invoices")
}
