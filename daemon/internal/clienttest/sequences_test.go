package clienttest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"snowflaked/api/client"
	"snowflaked/api/client/fake"
	"snowflaked/daemon/daemontest"
)

func drawingAhead(t *testing.T, socket string, maxAge time.Duration) *client.Client {
	t.Helper()
	c := client.New(client.Options{Socket: socket, SequenceMaxAge: maxAge, Patience: time.Minute})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// warmUp leaves the client with numbers of the sequence "s" in stock.
func warmUp(t *testing.T, c *client.Client) {
	t.Helper()
	for range 5000 {
		if _, err := c.NextSeq(t.Context(), "s"); err != nil {
			t.Fatal(err)
		}
	}
}

// reserved returns the highest number of "s" that a fake has handed out.
func reserved(t *testing.T, c *client.Client) (highest int64) {
	t.Helper()
	for entry, err := range c.Sequences(t.Context(), "s") {
		if highest = entry.Value; err != nil {
			t.Fatal(err)
		}
	}
	return highest
}

func TestSequencesDrawnAheadAreUniqueAndAscendInEachClientAcrossRestarts(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	var mu sync.Mutex
	drawn := map[string][]int64{}
	var callers sync.WaitGroup
	restarted := make(chan struct{})
	for _, maxAge := range []time.Duration{0, 100 * time.Microsecond, 5 * time.Millisecond, time.Hour} {
		c, highest := drawingAhead(t, host.Socket(), maxAge), map[string]int64{}
		for n := range 6 {
			name := fmt.Sprint("s", n%2)
			callers.Go(func() {
				for after := 0; after < 300; {
					mu.Lock()
					floor := highest[name]
					mu.Unlock()
					var err error
					numbers := make([]int64, 1)
					if n < 4 {
						numbers[0], err = c.NextSeq(t.Context(), name)
					} else {
						numbers, err = c.NextSeqN(t.Context(), name, 3)
					}
					if err != nil || numbers[0] <= floor || !slices.IsSorted(numbers) {
						t.Errorf("SequenceMaxAge %s: after %d got %v, %v", maxAge, floor, numbers, err)
						return
					}
					mu.Lock()
					drawn[name], highest[name] = append(drawn[name], numbers...), max(highest[name], slices.Max(numbers))
					mu.Unlock()
					select {
					case <-restarted:
						after++
					default:
					}
				}
			})
		}
	}
	host.Stop()
	host.Start().Kill()
	host.Start()
	close(restarted)
	callers.Wait()
	for name, all := range drawn {
		if slices.Sort(all); len(all) != len(slices.Compact(all)) {
			t.Errorf("%s has duplicates among %d numbers", name, len(all))
		}
	}
}

func TestAFloorBindsTheClientThatSetsItAtOnceAndOthersAfterTheirMaxAge(t *testing.T) {
	t.Parallel()
	const floor, maxAge = 1 << 40, 200 * time.Millisecond
	socket := daemontest.New(t).Start().Socket()
	setter, other := drawingAhead(t, socket, time.Hour), drawingAhead(t, socket, maxAge)
	warmUp(t, setter)
	warmUp(t, other)
	if err := setter.SeqFloor(t.Context(), "s", floor); err != nil {
		t.Fatal(err)
	}
	for _, c := range []*client.Client{setter, other} {
		if number, err := c.NextSeq(t.Context(), "s"); number <= floor || err != nil {
			t.Errorf("got %d, %v", number, err)
		}
		time.Sleep(5 * maxAge) // a loaded machine runs timers late
	}
}

func TestAStockServesWithoutTheDaemonLeavesNoGapAndEndsWithClose(t *testing.T) {
	t.Parallel()
	daemon := fake.New(t, fake.Options{})
	c := drawingAhead(t, daemon.Socket(), time.Hour)
	warmUp(t, c)
	daemontest.Eventually(t, "a stock that is larger than the next calls", func() error {
		if reserved(t, c) > 5003 {
			return nil
		}
		return errors.New("it is not drawn yet")
	})
	daemon.Stop()
	numbers, _ := c.NextSeqN(t.Context(), "s", 2)
	if last, err := c.NextSeq(t.Context(), "s"); !slices.Equal(append(numbers, last), []int64{5001, 5002, 5003}) {
		t.Errorf("got %v and %d, %v", numbers, last, err)
	}
	_ = c.Close()
	if _, err := c.NextSeq(t.Context(), "s"); !errors.Is(err, client.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAnIdleClientDrawsNoSequenceNumbers(t *testing.T) {
	t.Parallel()
	c := drawingAhead(t, fake.New(t, fake.Options{}).Socket(), 20*time.Millisecond)
	warmUp(t, c)
	daemontest.Eventually(t, "a pause in the daemon's work", func() error {
		before := reserved(t, c)
		if time.Sleep(200 * time.Millisecond); before == 0 || reserved(t, c) != before {
			return errors.New("still drawing")
		}
		return nil
	})
}
