package fleet

import (
	"context"
	"time"

	"snowflaked/registry"
)

// answerInterval is how long a question can wait for a seated host, and so how precise the answer is.
const answerInterval = 500 * time.Millisecond

// clockResponder takes a free seat, and answers the other hosts' questions while it has one.
type clockResponder struct {
	*Clock
	board    registry.ClockBoard // as last read
	seated   bool
	answered int64 // the revision of the last question answered
}

func (t *clockResponder) run(ctx context.Context) {
	for wait := answerInterval; pause(ctx, wait); {
		wait = t.step(ctx)
	}
	if t.seated {
		t.leave(ctx)
	}
}

// step returns how long to wait before the next.
func (t *clockResponder) step(ctx context.Context) time.Duration {
	board, err := t.store.ReadClockBoard(ctx)
	if err != nil {
		return t.checkInterval() / 5
	}
	for n, seat := range board.Seats {
		if seat.Process != t.board.Seats[n].Process && seat.Process != "" && seat.Process != t.process {
			t.newPeer.Store(true)
		}
	}
	t.board = board

	seat, seated := board.SeatOf(t.process)
	t.seated = seated
	if seated && board.Question == t.answered {
		return answerInterval
	}
	if !seated {
		var free bool
		if seat, free = board.SeatOf(""); !free {
			return t.checkInterval()
		}
	}
	// Even a write that fails may take the seat.
	t.seated = true
	answer := registry.ClockAnswer{Process: t.process, Clock: time.UnixMilli(t.local.Read().WallMs()).UTC(), After: board.Question}
	if applied, _ := t.store.AnswerTime(ctx, seat, answer); applied { // the next step tries again
		t.answered = board.Question
	}
	return answerInterval
}

// leave spares the next host that asks its wait for an answer. Failing that, that host clears the seat.
func (t *clockResponder) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerInterval)
	defer cancel()
	board, err := t.store.ReadClockBoard(ctx)
	if seat, seated := board.SeatOf(t.process); err == nil && seated {
		_ = t.store.ClearClockSeat(ctx, seat)
	}
}
