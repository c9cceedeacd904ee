package clienttest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/api/client/fake"
	"snowflaked/daemon/daemontest"
)

func pick[Item any](random *rand.Rand, items ...Item) Item { return items[random.IntN(len(items))] }

// outcome shows a call's value, or else only the code of its refusal.
func outcome[Value any](value Value, err error) string {
	if err != nil {
		return string(api.AsRefusal(err).Code)
	}
	return fmt.Sprint(value)
}

// randomCall makes the call that the seed chooses, and describes it with its outcome.
func randomCall(t *testing.T, c *client.Client, seed uint64, tomorrow time.Time) string {
	ctx, random := t.Context(), rand.New(rand.NewPCG(seed, 0))
	name := pick(random, "a", "b", "a/b", "two words", "", strings.Repeat("n", 513))
	number := pick[int64](random, 0, 1, 7, -3, math.MaxInt64, math.MinInt64)
	expires := pick(random, time.Time{}, tomorrow, time.Unix(1, 0), time.Unix(0, 0))
	call, result := pick(random, "IncrBy", "Get", "Set", "ExpireAt", "Delete", "NextSeq", "NextSeqN", "SeqFloor", "Counters"), ""
	switch call {
	case "IncrBy":
		result = outcome(c.IncrBy(ctx, name, number))
	case "Get":
		value, exists, err := c.Get(ctx, name)
		result = outcome(fmt.Sprint(value, exists), err)
	case "Set":
		result = outcome("OK", c.Set(ctx, name, number, expires))
	case "ExpireAt":
		result = outcome(c.ExpireAt(ctx, name, expires))
	case "Delete":
		result = outcome(c.Delete(ctx, name))
	case "NextSeq":
		result = outcome(c.NextSeq(ctx, name))
	case "NextSeqN":
		result = outcome(c.NextSeqN(ctx, name, pick(random, 0, 1, 3, api.MaxBatch+1)))
	case "SeqFloor": // only the first number after a floor is promised, so each floor has its own sequence
		name = fmt.Sprint(name, seed)
		result = outcome("OK", c.SeqFloor(ctx, name, number)) + " " + outcome(c.NextSeq(ctx, name))
	case "Counters":
		for entry, err := range c.Counters(ctx, pick(random, "*", "a*", "?", "[^a]*", "a?b")) {
			result += outcome(entry, err)
		}
	}
	return fmt.Sprintf("%s(%.20q, %d, %s) = %s", call, name, number, expires, result)
}

func TestTheFakeAnswersAsTheDaemonDoes(t *testing.T) {
	t.Parallel()
	genuine := open(t, daemontest.New(t).Start().Socket(), 0)
	imitation := fake.New(t, fake.Options{}).Client()
	tomorrow := time.Now().Add(24 * time.Hour)
	for seed := range uint64(600) {
		if got, want := randomCall(t, imitation, seed, tomorrow), randomCall(t, genuine, seed, tomorrow); got != want {
			t.Fatalf("call %d:\nfake:   %s\ndaemon: %s", seed, got, want)
		}
	}
}
