package counter

import (
	"iter"
	"slices"

	"snowflaked/registry/record"
)

// smallJob is the most names that a job may have and still go ahead of bulk work.
const smallJob = 8

// names yields a job's names, some perhaps more than once.
func (j *Job) names() iter.Seq[record.CounterKey] {
	return func(yield func(record.CounterKey) bool) {
		for name := range j.Watches.Versions {
			if !yield(record.CounterKey{Name: name}) {
				return
			}
		}
		for i := range j.Ops {
			op := &j.Ops[i]
			repeated := i > 0 && op.Key == j.Ops[i-1].Key
			if !repeated && !yield(op.Key) || op.Kind == Rename && !yield(record.CounterKey{Name: op.To}) {
				return
			}
		}
	}
}

func (j *Job) isSmall() bool {
	count := 0
	for range j.names() {
		if count++; count > smallJob {
			return false
		}
	}
	return true
}

type nameSet map[record.CounterKey]struct{}

func (s nameSet) meets(job *Job) bool {
	if len(s) == 0 {
		return false
	}
	for key := range job.names() {
		if _, found := s[key]; found {
			return true
		}
	}
	return false
}

// queue is jobs in the order of their arrival.
type queue struct {
	jobs []*Job
	// blocked is how many at the front have been found to wait for a transaction in flight.
	blocked int
}

// schedule decides which jobs go into the next transaction. A name is in one transaction at a time.
// Small and bulk jobs take turns at going first, so neither kind waits behind a crowd of the other.
type schedule struct {
	small, bulk queue
	bulkFirst   bool
	inFlight    nameSet
	// promised is the names of the first job that had to wait. Later jobs leave them alone, or it might wait for ever.
	promised nameSet
}

func (s *schedule) length() int { return len(s.small.jobs) + len(s.bulk.jobs) }

// hasMore reports whether the last fill left jobs that it had no room for.
func (s *schedule) hasMore() bool { return s.length() > s.small.blocked+s.bulk.blocked }

func (s *schedule) add(jobs []*Job) {
	for _, job := range jobs {
		if job.isSmall() {
			s.small.jobs = append(s.small.jobs, job)
		} else {
			s.bulk.jobs = append(s.bulk.jobs, job)
		}
	}
}

// fill moves the jobs that can start now into an empty batch, and reports whether there were any.
func (s *schedule) fill(b *batch) bool {
	first, second := &s.small, &s.bulk
	if s.bulkFirst {
		first, second = second, first
	}
	s.take(first, b)
	s.take(second, b)
	if len(b.jobs) == 0 {
		return false
	}
	s.bulkFirst = b.jobs[0].isSmall()
	for _, key := range b.keys {
		s.inFlight[key] = struct{}{}
	}
	return true
}

func (s *schedule) take(q *queue, b *batch) {
	next := q.blocked
	for ; next < len(q.jobs); next++ {
		job := q.jobs[next]
		if s.inFlight.meets(job) || s.promised.meets(job) {
			s.promise(job)
			q.jobs[q.blocked] = job
			q.blocked++
		} else if !b.admit(job) {
			if len(b.jobs) > 0 {
				break
			}
			job.Refusal = errTooManyKeys
			job.Done()
		}
	}
	q.jobs = slices.Delete(q.jobs, q.blocked, next)
}

func (s *schedule) promise(job *Job) {
	if len(s.promised) == 0 {
		for key := range job.names() {
			s.promised[key] = struct{}{}
		}
	}
}

// finish frees a batch's names.
func (s *schedule) finish(b *batch) {
	for _, key := range b.keys {
		delete(s.inFlight, key)
	}
	clear(s.promised)
	s.small.blocked, s.bulk.blocked = 0, 0
}
