package api

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Code is the first word of a refusal. It is an error, so errors.Is(err, api.ClockBehind) works.
type Code string

// The refusal codes.
const (
	ClockBehind Code = "CLOCKBEHIND" // the clock is behind time already used
	ClockAhead  Code = "CLOCKAHEAD"  // the clock is far ahead of the other hosts'
	NoSlot      Code = "NOSLOT"      // no slot is free, or the reservation ran out
	Exhausted   Code = "EXHAUSTED"   // the layout's time or a sequence's numbers ran out
	Storage     Code = "STORAGE"     // the state file cannot be written
	Unavailable Code = "UNAVAILABLE" // etcd is out of reach or full; nothing was applied
	Uncertain   Code = "UNCERTAIN"   // a counter write may have been applied
	Frozen      Code = "FROZEN"      // counters are stopped until the cluster is thawed
	NoAuth      Code = "NOAUTH"      // the client has not logged in
	WrongPass   Code = "WRONGPASS"   // the user name or password is wrong
	NoPerm      Code = "NOPERM"      // the user may not run the command or use the name
	BadRequest  Code = "ERR"         // the request is wrong or past a limit
)

// Codes lists every refusal code.
func Codes() []Code {
	return []Code{ClockBehind, ClockAhead, NoSlot, Exhausted, Storage, Unavailable, Uncertain, Frozen, NoAuth, WrongPass, NoPerm, BadRequest}
}

func (c Code) Error() string { return string(c) }

// Refusal is the daemon's answer when it will not do what was asked.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"` // the cause and the remedy
}

// Refuse builds a refusal with a formatted message.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsRefusal returns the refusal inside err, or else err's text under the code ERR.
func AsRefusal(err error) *Refusal {
	var refusal *Refusal
	if errors.As(err, &refusal) {
		return refusal
	}
	return &Refusal{Code: BadRequest, Message: err.Error()}
}

// ParseRefusal reads what Refusal.Error writes.
func ParseRefusal(line string) *Refusal {
	code, message, _ := strings.Cut(line, " ")
	return &Refusal{Code: Code(code), Message: message}
}

func (r *Refusal) Error() string { return string(r.Code) + " " + r.Message }

// Unwrap returns the code.
func (r *Refusal) Unwrap() error { return r.Code }

const retryHint = "; retry in "

// Lasting adds to the message how long the refusal is expected to last.
func (r *Refusal) Lasting(d time.Duration) *Refusal {
	return &Refusal{Code: r.Code, Message: r.Message + retryHint + d.String()}
}

// RetryAfter returns how long the refusal is expected to last, or 0 if the daemon did not say.
func (r *Refusal) RetryAfter() time.Duration {
	_, hint, _ := strings.Cut(r.Message, retryHint)
	d, _ := time.ParseDuration(hint)
	return d
}
