package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// request is one command, and how to send it.
type request struct {
	words []string
	lane  laneID
	limit time.Duration // the longest wait for one daemon, or 0 to leave that to the context
	exact bool          // a write that must not be applied twice
}

// daemons are the client's own daemon and then its fallbacks.
type daemons []*pool

// fallbackDialLimit leaves time for the next daemon when a host drops packets. TCP repeats a lost SYN after 1 s.
const fallbackDialLimit = 2 * time.Second

func newDaemons(options Options) daemons {
	endpoints, err := options.endpoints()
	if err != nil {
		invalid := newPool(options, endpoint{})
		invalid.invalid = err
		return daemons{invalid}
	}
	all := make(daemons, len(endpoints))
	for i, to := range endpoints {
		if all[i] = newPool(options, to); len(all) > 1 {
			all[i].dialLimit = fallbackDialLimit
		}
	}
	return all
}

func (d daemons) own() *pool { return d[0] }

// send tries each daemon at most once, and leaves those that failed lately for last.
func (d daemons) send(ctx context.Context, r request) (resp.Reply, error) {
	if len(d) == 1 {
		return d.own().send(ctx, r)
	}
	if !r.exact {
		r.limit = d.own().timeout // or a daemon that hangs would use up the context's time
	}
	failures := make([]error, len(d))
	for _, lastResort := range []bool{false, true} {
		for i, daemon := range d {
			pause := &daemon.lanes[r.lane].pause
			if failures[i] != nil || !lastResort && pause.isOn() {
				continue
			}
			began := time.Now()
			reply, err := daemon.send(ctx, r)
			if ctx.Err() != nil && err != nil {
				if errors.Is(err, context.DeadlineExceeded) && time.Since(began) > maxBackoff {
					pause.start(time.Since(began))
				}
				return reply, err
			}
			if !anotherMayServe(err, i > 0) {
				pause.end()
				return reply, err
			}
			pause.start(time.Since(began))
			failures[i] = err
		}
	}
	return resp.Reply{}, d.allFailed(failures)
}

// anotherMayServe is false for UNCERTAIN and FROZEN, after which a write may have counted.
// A fallback that is set up wrongly is passed over, so that it is no worse than none.
func anotherMayServe(err error, fromFallback bool) bool {
	if err == nil {
		return false
	}
	_, passing := mayPass(err)
	misconfigured := isMisconfigured(err) || errors.Is(err, api.NoAuth) || errors.Is(err, api.WrongPass) || errors.Is(err, api.NoPerm)
	return passing || fromFallback && misconfigured && !errors.Is(err, api.Uncertain)
}

// allFailed matches only the own daemon's error, which decides whether the call is retried.
func (d daemons) allFailed(failures []error) error {
	var others strings.Builder
	for i := 1; i < len(d); i++ {
		fmt.Fprintf(&others, "; fallback %s: %v", d[i].name, failures[i])
	}
	return fmt.Errorf("%w%s", failures[0], others.String())
}

// pause keeps requests from a daemon that has just failed.
type pause struct{ until atomic.Pointer[time.Time] }

const minPause = time.Second

// start is told how long the failure took, so that a daemon that hangs is tried less often.
func (p *pause) start(took time.Duration) {
	until := time.Now().Add(minPause + 4*took)
	p.until.Store(&until)
}

func (p *pause) end() { p.until.Store(nil) }

// isOn lets one request through when the pause is over. Its outcome decides for the others.
func (p *pause) isOn() bool {
	until := p.until.Load()
	if until == nil {
		return false
	}
	now := time.Now()
	next := now.Add(minPause)
	return now.Before(*until) || !p.until.CompareAndSwap(until, &next)
}
