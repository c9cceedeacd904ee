package etcdfake

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/registry/kv"
)

// ErrWouldWait ends a watch that has delivered all that has happened, since the fake never blocks.
var ErrWouldWait = errors.New("the fake etcd has no more events")

// Events returns what a watch from a revision would have delivered by now, oldest first. The ranges must not overlap.
func (e *Etcd) Events(from int64, ranges []kv.Watched) (events []*mvccpb.Event, err error) {
	e.expireLeases()
	if from = cmp.Or(from, e.revision+1); from < e.compacted {
		return nil, rpctypes.ErrCompacted
	}
	for _, keys := range ranges {
		start, end := []byte(keys.Key), []byte(keys.End)
		for n, _ := e.search(start); n < len(e.keys) && inRange(e.keys[n][0].Key, start, end); n++ {
			unwanted := func(event *mvccpb.Event) bool { return keys.DeletionsOnly && event.Type != mvccpb.Event_DELETE }
			events = append(events, slices.DeleteFunc(e.keys[n].eventsFrom(from), unwanted)...)
		}
	}
	slices.SortStableFunc(events, func(a, b *mvccpb.Event) int { return cmp.Compare(a.Kv.ModRevision, b.Kv.ModRevision) })
	return events, nil
}

func (h history) eventsFrom(revision int64) (events []*mvccpb.Event) {
	for _, kv := range slices.Backward(h) {
		if kv.ModRevision < revision {
			break
		}
		event := &mvccpb.Event{Kv: kv}
		if kv.Version == 0 {
			event.Type = mvccpb.Event_DELETE
		}
		events = append(events, event)
	}
	return events
}

// Watch implements etcdconn.Etcd. It fails with ErrWouldWait where a real one would wait.
func (e *Etcd) Watch(_ context.Context, from int64, ranges []kv.Watched, deliver func([]*mvccpb.Event) bool) error {
	events, err := e.Events(from, ranges)
	if err != nil || len(events) > 0 && deliver(events) {
		return err
	}
	return ErrWouldWait
}
