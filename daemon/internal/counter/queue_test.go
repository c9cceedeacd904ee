package counter

import (
	"fmt"
	"slices"
	"testing"

	"snowflaked/registry/record"
)

func jobOn(names ...string) *Job {
	job := &Job{Done: func() {}}
	for _, name := range names {
		job.Ops = append(job.Ops, Op{Kind: Add, Key: record.CounterKey{Name: name}})
	}
	return job
}

func bulkJob(prefix string, count int) *Job {
	var names []string
	for n := range count {
		names = append(names, fmt.Sprint(prefix, ":", n))
	}
	return jobOn(names...)
}

func scheduleOf(jobs ...*Job) *schedule {
	s := &schedule{inFlight: nameSet{}, promised: nameSet{}}
	s.add(jobs)
	return s
}

func expectNext(t *testing.T, s *schedule, want ...*Job) *batch {
	t.Helper()
	b := &batch{index: map[record.CounterKey]int{}}
	if s.fill(b); !slices.Equal(b.jobs, want) {
		t.Fatalf("the next transaction has %d job(s) on %.3v", len(b.jobs), b.keys)
	}
	return b
}

func TestANameIsInOneTransactionAtATime(t *testing.T) {
	first, second, third, unrelated := jobOn("a"), jobOn("a"), jobOn("a"), jobOn("b")
	s := scheduleOf(first)
	inFlight := expectNext(t, s, first)
	s.add([]*Job{second, unrelated, third})
	expectNext(t, s, unrelated)
	expectNext(t, s)
	s.finish(inFlight)
	expectNext(t, s, second, third)
}

func TestSmallAndBulkJobsTakeTurns(t *testing.T) {
	bulk, small := []*Job{bulkJob("x", MaxKeys), bulkJob("y", MaxKeys), bulkJob("z", MaxKeys)}, []*Job{jobOn("a"), jobOn("b")}
	s := scheduleOf(bulk...)
	expectNext(t, s, bulk[0])
	s.add(small[:1])
	expectNext(t, s, small[0])
	s.add(small[1:])
	expectNext(t, s, bulk[1])
	expectNext(t, s, small[1])
}

func TestJobOnTwoBusyNamesIsNotOvertakenForEver(t *testing.T) {
	onA, onB, onBoth, later := jobOn("a"), jobOn("b"), jobOn("a", "b"), jobOn("a")
	s := scheduleOf(onA)
	a := expectNext(t, s, onA)
	s.add([]*Job{onB})
	b := expectNext(t, s, onB)
	s.add([]*Job{onBoth, later})
	s.finish(a)
	expectNext(t, s)
	s.finish(b)
	expectNext(t, s, onBoth, later)
}

func TestJobWithTooManyNamesIsRefusedAlone(t *testing.T) {
	huge, fitting := bulkJob("x", MaxKeys+1), bulkJob("y", MaxKeys)
	if expectNext(t, scheduleOf(huge, fitting), fitting); huge.Refusal != errTooManyKeys {
		t.Errorf("the refusal is %v", huge.Refusal)
	}
}
