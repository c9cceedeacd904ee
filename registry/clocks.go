package registry

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"snowflaked/registry/record"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// ClockSeats is how many hosts tell the time to the others. It is fixed, so that the cost does not grow with the fleet.
const ClockSeats = 5

// ClockAnswer is a reading of the clock of a host that tells the time.
type ClockAnswer struct {
	Process string    `json:"process"`
	Clock   time.Time `json:"clock"`
	// After is the revision of a question that the host had seen before it read its clock.
	After int64 `json:"after"`
}

// ClockSeat is the key of one host that tells the time, as it was read.
type ClockSeat struct {
	ClockAnswer
	Number  int
	Version record.Version
}

// Answers reports whether the clock was read after the question with that revision was stored.
func (s ClockSeat) Answers(question int64) bool {
	return s.After >= question && s.Version.Revision > question
}

// ClockBoard is the latest question for the time, and the latest answers.
type ClockBoard struct {
	Question int64 // its revision
	Seats    [ClockSeats]ClockSeat
}

func (r *Registry) clockQuestionKey() string { return "clocks/question" }

func (r *Registry) clockSeatKey(number int) string {
	return "clocks/" + strconv.Itoa(number)
}

// ReadClockBoard reads the question and every seat.
func (r *Registry) ReadClockBoard(ctx context.Context) (board ClockBoard, err error) {
	found, err := r.Read(ctx, clientv3.OpGet(r.prefix+"clocks/", clientv3.WithPrefix()))
	if err != nil {
		return board, err
	}
	versions := map[string]record.Version{}
	for _, entry := range found[0] {
		versions[entry.Path] = entry.Version()
	}
	board.Question = versions[r.clockQuestionKey()].Revision
	for number := range board.Seats {
		seat := ClockSeat{Number: number, Version: versions[r.clockSeatKey(number)]}
		_ = json.Unmarshal([]byte(seat.Version.Value), &seat.ClockAnswer) // an unreadable seat never answers, and is cleared
		board.Seats[number] = seat
	}
	return board, nil
}

// AskTime asks the seated hosts to read their clocks, and returns the revision of the question.
func (r *Registry) AskTime(ctx context.Context) (question int64, err error) {
	write, err := r.change(ctx, r.put(r.clockQuestionKey(), "{}"))
	return write.Revision, err
}

// AnswerTime takes or keeps a seat, unless it has changed since it was seen.
func (r *Registry) AnswerTime(ctx context.Context, seen ClockSeat, answer ClockAnswer) (applied bool, err error) {
	text, err := json.Marshal(answer)
	if err != nil {
		return false, err
	}
	return r.changeClockSeat(ctx, seen, r.put(r.clockSeatKey(seen.Number), string(text)))
}

// ClearClockSeat frees a seat, unless it has changed since it was seen.
func (r *Registry) ClearClockSeat(ctx context.Context, seen ClockSeat) error {
	_, err := r.changeClockSeat(ctx, seen, r.remove(r.clockSeatKey(seen.Number)))
	return err
}

func (r *Registry) changeClockSeat(ctx context.Context, seen ClockSeat, change clientv3.Op) (applied bool, err error) {
	result, err := r.Write(ctx, Txn{When: r.Unchanged(r.clockSeatKey(seen.Number), seen.Version), Then: []clientv3.Op{change}})
	return err == nil && result.Applied, err
}

// SeatOf finds the seat of a process. The empty process finds a free seat.
func (b ClockBoard) SeatOf(process string) (seat ClockSeat, found bool) {
	n := slices.IndexFunc(b.Seats[:], func(s ClockSeat) bool {
		return s.Process == process && s.Version.Exists() == (process != "")
	})
	if n < 0 {
		return seat, false
	}
	return b.Seats[n], true
}

// CountHolders counts the slots that are live or held, without reading them.
func (r *Registry) CountHolders(ctx context.Context) (int, error) {
	count := clientv3.OpGet(r.prefix+"slots/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	response, err := r.send(ctx, nil, []clientv3.Op{count}, nil)
	if err != nil {
		return 0, err
	}
	return int(response.Responses[0].GetResponseRange().GetCount()), nil
}
