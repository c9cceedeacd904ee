// Package retry is the daemon's one way to wait and to try again.
package retry

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is a Sleep that a signal cuts short.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Signal wakes the receiver of a channel with room for one, unless it has a signal waiting.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Jitter returns from half of d to d, so that a fleet does not retry in step.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// Pace is a pause that grows by half with each try, from First up to Most.
type Pace struct{ First, Most time.Duration }

// Until calls try until it reports true. It reports false if ctx ended first.
func (p Pace) Until(ctx context.Context, try func() (done bool)) bool {
	for pause := p.First; !try(); pause = min(pause+pause/2, p.Most) {
		if !Sleep(ctx, Jitter(pause)) {
			return false
		}
	}
	return true
}

// WithPatience is context.WithTimeout, but time in which the process was paused hardly counts.
// Its context ends with context.Canceled, and with the cause context.DeadlineExceeded.
func WithPatience(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	const slices = 9
	ctx, cancel := context.WithCancelCause(ctx)
	var timer atomic.Pointer[time.Timer]
	var wait func(left int)
	wait = func(left int) {
		if left == 0 || ctx.Err() != nil {
			cancel(context.DeadlineExceeded)
			return
		}
		timer.Store(time.AfterFunc(limit/slices, func() { wait(left - 1) }))
	}
	wait(slices)
	return ctx, func() {
		if cancel(nil); timer.Load() != nil {
			timer.Load().Stop()
		}
	}
}
