package fake

import (
	"cmp"
	"encoding/json"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// maxNameBytes is the daemon's limit.
const maxNameBytes = 512

// state is what a fake remembers. Its methods return encoded replies.
type state struct {
	now      func() time.Time
	refusing api.Code

	layout api.Layout
	slot   api.Slot
	tick   int64
	used   int // IDs of that tick

	counters, sequences map[string]entry
}

var fakesMade atomic.Int64

func newState(options Options) *state {
	s := &state{
		now: options.Now, layout: cmp.Or(options.Layout, api.DefaultLayout()),
		counters: map[string]entry{}, sequences: map[string]entry{},
	}
	if s.now == nil {
		// go test runs each package in a process of its own, and their process IDs are close together.
		turn := os.Getpid()*31 + int(fakesMade.Add(1))
		s.now = time.Now
		s.slot = api.Slot{Datacenter: turn / s.layout.Workers() % s.layout.Datacenters(), Worker: turn % s.layout.Workers()}
	}
	return s
}

func ok() []byte { return resp.AppendSimple(nil, "OK") }

func (s *state) run(command string, args []string) ([]byte, error) {
	switch command {
	case "AUTH":
		return ok(), nil
	case "STATUS":
		return asJSON(s.status())
	case "SLOTS":
		return asJSON(api.Fleet{Layout: s.layout, Slots: []api.SlotInfo{{Slot: s.slot, Host: "fake", Live: true}}})
	}
	if s.refusing == "" {
		return s.apply(command, args)
	}
	if s.refusing == api.Uncertain {
		_, _ = s.apply(command, args) // the caller does not learn the outcome
	}
	return nil, s.refusal()
}

// apply serves each request in the form in which the Go client sends it.
func (s *state) apply(command string, args []string) ([]byte, error) {
	var name string
	var number int64
	if len(args) > 0 {
		name = args[0]
		number, _ = strconv.ParseInt(args[len(args)-1], 10, 64) // not every request ends in one
	}
	if len(name) > maxNameBytes {
		return nil, api.Refuse(api.BadRequest, "a name is limited to %d bytes, and this one has %d", maxNameBytes, len(name))
	}
	s.expire(name)
	switch command + "/" + strconv.Itoa(len(args)) {
	case "NEXTRUNS/1":
		return s.nextRuns(int(number))
	case "INCR/1":
		return s.incrBy(name, 1)
	case "INCRBY/2":
		return s.incrBy(name, number)
	case "GET/1":
		return s.get(name), nil
	case "SET/2":
		return s.set(name, args[1], 0)
	case "SET/4":
		if number <= 0 {
			return nil, api.Refuse(api.BadRequest, "invalid expire time in 'set' command")
		}
		return s.set(name, args[1], number)
	case "PEXPIREAT/2":
		return s.expireAt(name, number), nil
	case "DEL/1":
		return s.expireAt(name, 0), nil
	case "NEXTSEQ/1":
		run, err := s.nextSeq(name, 1)
		return resp.AppendRun(nil, run, resp.AsInteger), err
	case "NEXTSEQ/2":
		run, err := s.nextSeq(name, number)
		return resp.AppendRun(resp.AppendArray(nil, run.Count), run, resp.AsInteger), err
	case "NEXTSEQ/3":
		count, _ := strconv.ParseInt(args[1], 10, 64) // 0 is refused
		run, err := s.nextSeq(name, count)
		return appendTriple(resp.AppendArray(nil, 1), run), err
	case "SEQFLOOR/2":
		return s.seqFloor(name, number)
	case "COUNTERS/3":
		return s.list(s.counters, args[2]), nil
	case "SEQUENCES/3":
		return s.list(s.sequences, args[2]), nil
	}
	return nil, api.Refuse(api.BadRequest, "the fake serves the Go client's IDs, counters and sequences, and not this %.40q", command)
}

func (s *state) refusal() error { return api.Refuse(s.refusing, "the test told the fake to refuse") }

func (s *state) status() api.Status {
	status := api.Status{State: api.Serving, Slots: []api.Slot{s.slot}, Layout: s.layout, Version: "fake"}
	if s.refusing != "" {
		status.State, status.Reason = api.Refusing, s.refusal().Error()
	}
	return status
}

func asJSON[Report api.Status | api.Fleet](report Report) ([]byte, error) {
	text, err := json.Marshal(report)
	return resp.AppendBulk(nil, text), err
}

// nextRuns runs ahead of the clock where the daemon would wait, as a test's clock may stand still.
func (s *state) nextRuns(count int) ([]byte, error) {
	now := s.now()
	if err := s.layout.UsableAt(now); err != nil {
		return nil, api.Refuse(api.Exhausted, "%v", err)
	}
	if tick := s.layout.TickAt(now.UnixMilli()); tick > s.tick {
		s.tick, s.used = tick, 0
	}
	var body []byte
	runs := 0
	for ; count > 0; runs++ {
		if s.used == s.layout.PerTick() {
			s.tick, s.used = s.tick+1, 0
		}
		taken := min(count, s.layout.PerTick()-s.used)
		body = appendTriple(body, api.Run{First: s.layout.Compose(s.tick, s.slot, s.used), Step: s.layout.Step(), Count: taken})
		s.used += taken
		count -= taken
	}
	return append(resp.AppendArray(nil, runs), body...), nil
}

func appendTriple(out []byte, run api.Run) []byte {
	out = resp.AppendBulkInt(resp.AppendArray(out, 3), int64(run.First))
	return resp.AppendInt(resp.AppendInt(out, run.Step), int64(run.Count))
}
