package sequence

import (
	"context"
	"slices"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// confirmPatience is how long a floor waits for the other hosts.
	confirmPatience = 3 * time.Second
	confirmInterval = 25 * time.Millisecond
)

// Floor returns the Op that makes every later block start above value. See BindFloors for those that hosts hold.
func Floor(name string, value int64) counter.Op {
	return counter.Op{Kind: counter.Reserve, Key: record.CounterKey{Space: record.Sequences, Name: name}, Floor: value}
}

// BindFloors makes a job that has Floor operations end only once every host obeys them.
// A floor that some host has not confirmed gets a refusal as its result. Call it before the job is submitted.
func (s *Set) BindFloors(job *counter.Job) {
	done := job.Done
	job.Done = func() {
		job.Done = done
		var raised []*counter.Op
		floors := map[string]int64{}
		for i := range job.Ops {
			// Nobody holds a block of a sequence that did not exist.
			if op := &job.Ops[i]; op.Kind == counter.Reserve && op.Result.Existed && op.Result.Refusal == nil {
				raised, floors[op.Key.Name] = append(raised, op), max(floors[op.Key.Name], op.Floor)
			}
		}
		if job.Refusal != nil || job.Aborted || len(raised) == 0 {
			done()
			return
		}
		go func() {
			refusal := s.Bind(context.Background(), floors) // it goes on if the client hangs up
			for _, op := range raised {
				op.Result.Refusal = refusal
			}
			done()
		}()
	}
}

// Bind returns nil once no host will hand out a number at or below the floors, which the sequences have passed.
func (s *Set) Bind(ctx context.Context, floors map[string]int64) *api.Refusal {
	s.dropUpTo(floors)
	if s.config.Registry.Embedded() || len(floors) == 0 {
		return nil
	}
	silent, err := s.announce(ctx, floors)
	if err != nil {
		return api.Refuse(api.Unavailable, "the floor is stored, but the other hosts could not be told, so repeat the command: %v", err)
	}
	if len(silent) > 0 {
		return api.Refuse(api.Unavailable, "the floor is stored, but %s may hold lower numbers and did not confirm it; "+
			"repeat the command once that host is back or stopped, or its --reserve has passed", api.Printable(nameSome(silent)))
	}
	return nil
}

func nameSome(hosts []string) string {
	const most = 10
	slices.Sort(hosts)
	if hosts = slices.Compact(hosts); len(hosts) > most {
		hosts = append(hosts[:most], "others")
	}
	return strings.Join(hosts, ", ")
}

// announce publishes floors, and returns the hosts that have not confirmed them in time.
func (s *Set) announce(ctx context.Context, floors map[string]int64) (silent []string, err error) {
	store, deadline := s.config.Registry, time.Now().Add(confirmPatience)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(time.Second))
	defer cancel()
	era := store.Seen().Era
	revision, err := store.PublishFloors(ctx, floors)
	if err != nil {
		return nil, err
	}
	retry.Pace{First: confirmInterval, Most: confirmPatience / 10}.Until(ctx, func() bool {
		var holders []record.BlockHolder
		holders, err = store.BlockHolders(ctx, era)
		silent = nil
		for _, holder := range holders {
			if holder.Process != store.Identity() && !tally.HasConfirmedFloor(holder, era, revision) {
				silent = append(silent, holder.Host)
			}
		}
		return len(silent) == 0 || time.Now().After(deadline)
	})
	return silent, err
}

// dropUpTo drops this host's unused numbers up to each floor, and those of a block that is on its way.
func (s *Set) dropUpTo(floors map[string]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, floor := range floors {
		if seq := s.sequences[name]; seq != nil {
			blocks := seq.blocks
			seq.blocks, seq.stock, seq.floor = nil, 0, max(seq.floor, floor)
			for _, block := range blocks {
				seq.keepAbove(floor, block)
			}
		}
	}
}
