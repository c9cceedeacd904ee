package clustertest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/anishathalye/porcupine"
)

// Redis's meaning of the commands on one key, for the checker of linearizability.

const (
	// Expiries are whole days away, so that the time which a test takes does not show in them.
	daySeconds = 24 * 60 * 60
	overflowed = "overflow"
)

// command is a request and what its client learned.
type command struct {
	verb, key string
	argument  int64
	// watched is set for a command inside MULTI and EXEC: it is the reply to a GET after the WATCH.
	watched string
	reply   string // "" if the outcome is uncertain
}

// randomCommand is mostly a small increment, which makes the counter a shared one.
func randomCommand(key string) command {
	pick := func(choices ...string) string { return choices[rand.IntN(len(choices))] }
	c := command{verb: "INCRBY", key: key, argument: 1 + rand.Int64N(9)}
	switch n := rand.IntN(20); {
	case n < 2:
		c.argument = -rand.Int64N(1000)
	case n < 3:
		c.argument = []int64{1 << 30, -1 << 30, rand.Int64N(1 << 40), math.MaxInt64 - 20, math.MinInt64 + 20}[rand.IntN(5)]
	case n < 5:
		c.verb = pick("GET", "TTL")
	case n < 6:
		c.verb, c.argument = pick("GETSET", "GETSET", "SETNX", "DEL", "PERSIST"), rand.Int64N(1<<40)
	case n < 8:
		c.verb, c.argument = "EXPIRE", rand.Int64N(12)*daySeconds
	}
	return c
}

func (c command) words() []string {
	switch c.verb {
	case "GET", "DEL", "TTL", "PERSIST":
		return []string{c.verb, c.key}
	}
	return []string{c.verb, c.key, strconv.FormatInt(c.argument, 10)}
}

type register struct {
	exists bool
	value  int64
	ttl    int64 // 0 without an expiry
}

func (r register) text() string {
	if !r.exists {
		return "nil"
	}
	return fmt.Sprintf(`"%d"`, r.value)
}

func integer(n int64) string { return fmt.Sprint(":", n) }

// run returns the reply as daemontest.Show writes it.
func (r register) run(c command) (next register, reply string) {
	switch c.verb {
	case "INCRBY":
		sum := r.value + c.argument
		if sum < r.value != (c.argument < 0) {
			return r, overflowed
		}
		return register{true, sum, r.ttl}, integer(sum)
	case "GETSET":
		return register{true, c.argument, 0}, r.text()
	case "GET":
		return r, r.text()
	}
	if !r.exists {
		switch c.verb {
		case "SETNX":
			return register{true, c.argument, 0}, ":1"
		case "TTL":
			return r, ":-2"
		}
		return r, ":0"
	}
	switch {
	case c.verb == "DEL", c.verb == "EXPIRE" && c.argument == 0:
		return register{}, ":1"
	case c.verb == "EXPIRE":
		return register{true, r.value, c.argument}, ":1"
	case c.verb == "PERSIST" && r.ttl != 0:
		return register{true, r.value, 0}, ":1"
	case c.verb == "TTL" && r.ttl == 0:
		return r, ":-1"
	case c.verb == "TTL":
		return r, integer(r.ttl)
	}
	return r, ":0"
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) {
		r, c := state.(register), input.(command)
		if c.watched != "" && c.watched != r.text() {
			return c.reply == "", r
		}
		next, reply := r.run(c)
		return c.reply == "" || c.reply == reply, next
	},
}
