package respd

import (
	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/counter"
)

// maxRepeats bounds how many identical pipelined requests become one order.
const maxRepeats = 1024

type shape uint8

const (
	eachAlone shape = iota // one reply for each number
	asArray
	asRuns
)

// stream is a reply of numbers. All of them are reserved before the first is written,
// so a refusal never cuts it short, and the text is made a chunk at a time.
type stream struct {
	runs    []api.Run
	count   int
	shape   shape
	framing resp.Framing
}

func (s stream) heldBytes() int {
	const runBytes = 24
	return len(s.runs) * runBytes
}

// countOf reads a request's optional count. repeats is how many such requests are waiting.
func (c *conn) countOf(optional [][]byte, repeats int) (stream, bool) {
	if len(optional) == 0 {
		return stream{count: repeats, shape: eachAlone}, true
	}
	count, err := core.ParseCount(string(optional[0]))
	if err != nil {
		c.refuse(api.AsRefusal(err))
	}
	return stream{count: count, shape: asArray}, err == nil
}

func nextID(c *conn, args [][]byte, repeats int) {
	if wanted, ok := c.countOf(args[1:], repeats); ok {
		c.orderIDs(wanted)
	}
}

func nextRuns(c *conn, args [][]byte, _ int) {
	if wanted, ok := c.countOf(args[1:], 1); ok {
		wanted.shape = asRuns
		c.orderIDs(wanted)
	}
}

func (c *conn) orderIDs(wanted stream) {
	c.stream = wanted
	if c.server.core.Issuer.Place(&c.ids, wanted.count) {
		c.startIDs()
	} else {
		c.wait(waitingForIDs, (*conn).startIDs)
	}
}

func (c *conn) startIDs() { c.start(&c.ids.Runs, c.ids.Refusal, resp.AsBulk) }

func nextSeq(c *conn, args [][]byte, repeats int) {
	wanted, ok := c.countOf(args[2:], repeats)
	if !ok {
		return
	}
	if len(args) > 3 {
		if upper(args[3]) != "RUNS" {
			c.refuse(errSyntax)
			return
		}
		wanted.shape = asRuns
	}
	if c.stream = wanted; len(args[1]) > counter.MaxNameBytes {
		c.start(&c.numbers.Runs, counter.CheckName(args[1]), resp.AsInteger)
	} else if c.server.core.Sequences.Place(&c.numbers, args[1], wanted.count) {
		c.startNumbers()
	} else {
		c.wait(waiting, (*conn).startNumbers)
	}
}

func (c *conn) startNumbers() { c.start(&c.numbers.Runs, c.numbers.Refusal, resp.AsInteger) }

func (c *conn) start(runs *[]api.Run, refusal *api.Refusal, framing resp.Framing) {
	s := c.server
	switch {
	case refusal != nil && c.stream.shape == eachAlone:
		c.refuseEach(refusal, c.stream.count)
		return
	case refusal != nil:
		c.refuse(refusal)
		return
	case c.stream.shape == asArray:
		s.out = resp.AppendArray(s.out, c.stream.count)
	case c.stream.shape == asRuns:
		s.out = resp.AppendArray(s.out, len(*runs))
	}
	c.stream.runs, c.stream.framing = *runs, framing
	const worthKeeping = 8
	if cap(*runs) > worthKeeping {
		*runs = nil
	}
}

// writeNumbers writes the next piece of the stream.
func (c *conn) writeNumbers() {
	s, run := c.server, &c.stream.runs[0]
	if c.stream.shape == asRuns {
		s.out = resp.AppendBulkInt(resp.AppendArray(s.out, 3), int64(run.First))
		s.out = resp.AppendInt(resp.AppendInt(s.out, run.Step), int64(run.Count))
		run.Count = 0
	} else {
		room := (s.outLimit-len(s.out))/resp.MaxFramedBytes + 1
		s.out = resp.AppendRun(s.out, run.Take(min(run.Count, room)), c.stream.framing)
	}
	if run.Count == 0 {
		if c.stream.runs = c.stream.runs[1:]; len(c.stream.runs) == 0 {
			c.stream.runs = nil
		}
	}
}

func decode(c *conn, args [][]byte, _ int) {
	parts, err := c.server.core.Decode(string(args[1]))
	if err != nil {
		c.refuse(api.AsRefusal(err))
		return
	}
	out := c.version.AppendMap(c.server.out, 6)
	out = resp.AppendBulkInt(resp.AppendBulk(out, "id"), int64(parts.ID))
	out = resp.AppendBulk(resp.AppendBulk(out, "time"), api.FormatTime(parts.Time()))
	out = resp.AppendInt(resp.AppendBulk(out, "unix_ms"), parts.UnixMs)
	out = resp.AppendInt(resp.AppendBulk(out, "datacenter"), int64(parts.Datacenter))
	out = resp.AppendInt(resp.AppendBulk(out, "worker"), int64(parts.Worker))
	c.server.out = resp.AppendInt(resp.AppendBulk(out, "sequence"), int64(parts.Sequence))
}
