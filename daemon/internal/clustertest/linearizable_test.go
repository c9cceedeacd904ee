package clustertest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

// command is a request and what its client learned.
type command struct {
	verb, key string
	argument  int64
	reply     string // "" if the outcome is uncertain
}

func (c command) words() []string {
	if c.verb == "GET" || c.verb == "DEL" {
		return []string{c.verb, c.key}
	}
	return []string{c.verb, c.key, strconv.FormatInt(c.argument, 10)}
}

type register struct {
	exists bool
	value  int64
}

// run is Redis's meaning of the command, with the reply as daemontest.Show writes it.
func (r register) run(c command) (next register, reply string) {
	old, existed := "nil", 0
	if r.exists {
		old, existed = fmt.Sprintf(`"%d"`, r.value), 1
	}
	switch c.verb {
	case "INCRBY":
		return register{true, r.value + c.argument}, fmt.Sprint(":", r.value+c.argument)
	case "GETSET":
		return register{true, c.argument}, old
	case "SETNX":
		if !r.exists {
			r = register{true, c.argument}
		}
		return r, fmt.Sprint(":", 1-existed)
	case "DEL":
		return register{}, fmt.Sprint(":", existed)
	}
	return r, old
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) {
		c := input.(command)
		next, reply := state.(register).run(c)
		return c.reply == "" || c.reply == reply, next
	},
}

// history records commands by key. Each fault gets a key of its own, because the
// checker's work doubles with every uncertain command.
type history struct {
	t         *testing.T
	start     time.Time
	fault     atomic.Int64
	answered  [3]atomic.Int64 // by host
	refused   atomic.Int64
	uncertain atomic.Int64

	mu    sync.Mutex
	byKey map[string][]porcupine.Operation
}

func (h *history) play(host int, conn *daemontest.Conn) {
	verbs := []string{"INCRBY", "INCRBY", "INCRBY", "INCRBY", "GET", "GET", "GETSET", "SETNX", "DEL"}
	c := command{verb: verbs[rand.IntN(len(verbs))], key: fmt.Sprint("fault", h.fault.Load()), argument: rand.Int64N(1 << 40)}
	op := porcupine.Operation{Call: int64(time.Since(h.start))}
	_, writeErr := conn.Write(resp.AppendRequest(nil, c.words()...))
	reply, readErr := resp.ReadReply(conn.In)
	op.Return = int64(time.Since(h.start))

	h.mu.Lock()
	defer h.mu.Unlock()
	switch err := errors.Join(writeErr, readErr, reply.Err()); {
	case err == nil:
		c.reply = daemontest.Show(reply)
		h.answered[host].Add(1)
	case errors.Is(err, api.Uncertain): // it may take effect at any later time, and "after all else" stands for never
		op.Return = math.MaxInt64
		h.uncertain.Add(1)
		h.refused.Add(1)
	case errors.Is(err, api.Unavailable): // left out, so any effect that it had fails the check
		h.refused.Add(1)
		return
	default:
		h.t.Errorf("%v: %v", c.words(), err)
		return
	}
	op.Input = c
	h.byKey[c.key] = append(h.byKey[c.key], op)
}

func (h *history) awaitAnswers() {
	h.t.Helper()
	for host := range h.answered {
		awaitCount(h.t, "answers from every host", &h.answered[host], h.answered[host].Load()+10)
	}
}

func (h *history) awaitRefusals() {
	h.t.Helper()
	awaitCount(h.t, "the fault to be felt", &h.refused, h.refused.Load()+3)
}

func TestCountersAreLinearizableAcrossHostsThroughEtcdFaults(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	record := &history{t: t, start: time.Now(), byKey: map[string][]porcupine.Operation{}}
	var links []*etcdtest.Link
	var stops []func()
	for n, member := range etcd.Members {
		links = append(links, member.Link())
		host := daemontest.New(t, links[n].URL()).Start()
		for range 3 {
			conn := host.Dial()
			stops = append(stops, repeat(t, 10*time.Millisecond, func() { record.play(n, conn) }))
		}
	}
	faults := []func(){
		links[0].CutReplies,
		links[1].Cut,
		func() { etcd.leader().Stop() },
		func() { etcd.Members[0].Stop(); etcd.Members[2].Stop() },
		func() { links[2].CutReplies(); links[0].Cut() },
	}
	// A host that is waiting its turn has no write to lose, so it may take more faults to catch some.
	for n := 0; n < len(faults) || record.uncertain.Load() < 3; n++ {
		if n == 10*len(faults) {
			t.Fatal("the faults leave no writes uncertain")
		}
		record.fault.Add(1)
		record.awaitAnswers()
		faults[n%len(faults)]()
		record.awaitRefusals()
		for _, link := range links {
			link.Heal()
		}
		etcd.Start()
		record.awaitAnswers()
		t.Logf("after fault %d at %s, %d commands were refused, %d of them as uncertain", n, time.Since(record.start).Round(time.Second), record.refused.Load(), record.uncertain.Load())
	}
	for _, stop := range stops {
		stop()
	}

	for _, key := range slices.Sorted(maps.Keys(record.byKey)) {
		if verdict := porcupine.CheckOperationsTimeout(registerModel, record.byKey[key], 2*time.Minute); verdict != porcupine.Ok {
			t.Errorf("the history of %s is %s: %+v", key, verdict, record.byKey[key])
		}
	}
}
