package registry

import (
	"context"
	"slices"
	"strconv"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const (
	// ClockResponders is how many hosts tell the time to the others. It is fixed, so that the cost does not grow with the fleet.
	ClockResponders = 5

	clocksFolder     = "clocks/"
	clockQuestionKey = clocksFolder + "question"
)

// ResponderKey is the key of one host that tells the time, as it was read.
type ResponderKey struct {
	record.ClockReply
	Number  int
	Version record.Version
}

func (k ResponderKey) path() string { return clocksFolder + strconv.Itoa(k.Number) }

// Answers reports whether the clock was read after the question with that revision was stored.
func (k ResponderKey) Answers(question int64) bool {
	return k.After >= question && k.Version.Revision > question
}

// ClockReplies is the latest question for the time, and the latest replies.
type ClockReplies struct {
	Question int64 // its revision
	Keys     [ClockResponders]ResponderKey
	// Revision is etcd's, and Holders the number of slots that were live or held, when it was read.
	Revision int64
	Holders  int
}

// KeyOf finds the key of a process. The empty process finds a free key.
func (c ClockReplies) KeyOf(process string) (key ResponderKey, found bool) {
	n := slices.IndexFunc(c.Keys[:], func(k ResponderKey) bool {
		return k.Process == process && k.Version.Exists() == (process != "")
	})
	if n < 0 {
		return key, false
	}
	return c.Keys[n], true
}

func (c *ClockReplies) set(path string, version record.Version) {
	if path == clockQuestionKey {
		c.Question = version.Revision
	}
	for n := range c.Keys {
		if key := &c.Keys[n]; key.path() == path {
			key.Version = version
			key.ClockReply, _ = record.Decode[record.ClockReply](version) // an unreadable key never answers, and is cleared
		}
	}
}

// ReadClockReplies reads the question and every responder's key.
func (r *Registry) ReadClockReplies(ctx context.Context) (replies ClockReplies, err error) {
	holders := kv.Prefix(r.Key("slots/")).Count()
	response, err := r.send(ctx, nil, []kv.Op{r.getAll(clocksFolder), holders}, nil)
	if err != nil {
		return replies, err
	}
	replies.Revision, replies.Holders = response.Header.Revision, int(response.Responses[1].GetResponseRange().GetCount())
	for n := range replies.Keys {
		replies.Keys[n].Number = n
	}
	for _, entry := range r.foundIn(response.Responses)[0] {
		replies.set(entry.Path, entry.Version())
	}
	return replies, nil
}

// FollowClockReplies keeps what was read up to date, and delivers it after each change until deliver is done.
func (r *Registry) FollowClockReplies(ctx context.Context, replies ClockReplies, deliver func(ClockReplies) (done bool)) error {
	return r.Watch(ctx, replies.Revision+1, r.watched(clocksFolder), func(events []*mvccpb.Event) bool {
		for _, event := range events {
			if entry := r.entryOf(event.Kv); event.Type == mvccpb.Event_DELETE {
				replies.set(entry.Path, record.Version{})
			} else {
				replies.set(entry.Path, entry.Version())
			}
		}
		return deliver(replies)
	})
}

// AskTime asks the responders to read their clocks, and returns the revision of the question.
func (r *Registry) AskTime(ctx context.Context) (question int64, err error) {
	write, err := r.change(ctx, r.put(clockQuestionKey, "{}"))
	return write.Revision, err
}

// AnswerTime takes or keeps a responder's key, unless it has changed since it was seen.
func (r *Registry) AnswerTime(ctx context.Context, seen ResponderKey, reply record.ClockReply) (applied bool, err error) {
	return r.changeResponderKey(ctx, seen, r.put(seen.path(), record.Encode(reply)))
}

// ClearResponderKey frees a key, unless it has changed since it was seen.
func (r *Registry) ClearResponderKey(ctx context.Context, seen ResponderKey) error {
	_, err := r.changeResponderKey(ctx, seen, r.remove(seen.path()))
	return err
}

func (r *Registry) changeResponderKey(ctx context.Context, seen ResponderKey, change kv.Op) (applied bool, err error) {
	result, err := r.Write(ctx, Txn{When: r.Unchanged(seen.path(), seen.Version), Then: []kv.Op{change}})
	return err == nil && result.Applied, err
}
