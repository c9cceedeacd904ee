// Package users reads a users file, and says who a client is and what it may do.
package users

import (
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
)

// DefaultName is the user of a client that names none.
const DefaultName = "default"

// OperatorName is the user of whoever can read the state directory. No file can define it.
const OperatorName = "#operator"

// FailedLoginDelay is how long a wrong password waits for its refusal, which slows guessing.
const FailedLoginDelay = 100 * time.Millisecond

// The refusals start with Redis's words, because client libraries match on them.
var (
	ErrNoLogin       = api.Refuse(api.NoAuth, "Authentication required.")
	ErrWrongPassword = api.Refuse(api.WrongPass, "invalid username-password pair or user is disabled.")
)

// Origin is how a client reached the daemon.
type Origin uint8

// The origins.
const (
	Network Origin = iota // TCP, where nopass never counts
	Local                 // a Unix socket, whose mode has already let the client in
)

type digest [sha256.Size]byte

// Credentials is what a client logged in with. It keeps only a hash of the password.
type Credentials struct {
	name     string
	password digest
}

// NewCredentials hashes the password.
func NewCredentials(name string, password []byte) *Credentials {
	return &Credentials{name: name, password: sha256.Sum256(password)}
}

// Table is the users of one reading of the file. It never changes.
// A nil Table stands for a daemon without a users file, where everybody may do everything.
type Table struct {
	// PassedOver gives the places of the rules that have no effect here.
	PassedOver []string
	byName     map[string]*User
}

var unrestricted = &User{name: DefaultName, patterns: []pattern{newPattern("*")}}

// Identify returns the user that the credentials prove, or nil.
// A client without credentials is the default user, if that one needs no password.
func (t *Table) Identify(credentials *Credentials, origin Origin) *User {
	if t == nil {
		return unrestricted
	}
	name := DefaultName
	if credentials != nil {
		name = credentials.name
	}
	user := t.byName[name]
	if user == nil {
		return nil
	}
	proven := user.noPassword && origin == Local || credentials != nil && user.hasPassword(credentials.password)
	if !proven || !user.enabled || user.localOnly && origin != Local {
		return nil
	}
	return user
}

// User is one line of the file. A nil User is a client that has not logged in, and may do nothing.
type User struct {
	name       string
	enabled    bool
	noPassword bool
	localOnly  bool
	passwords  []digest
	patterns   []pattern
	commands   map[string]bool // by name in capitals; nil grants them all
}

// Name is "" for a client that has not logged in.
func (u *User) Name() string {
	if u == nil {
		return ""
	}
	return u.name
}

// pattern is a Redis glob, parted where its plain text ends. Most names differ there, which is quick to see.
type pattern struct{ prefix, rest string }

func newPattern(glob string) pattern {
	if end := strings.IndexAny(glob, `*?[\`); end >= 0 {
		return pattern{glob[:end], glob[end:]}
	}
	return pattern{prefix: glob}
}

func (p pattern) covers(name string) bool {
	rest, found := strings.CutPrefix(name, p.prefix)
	return found && (p.rest == "*" || counter.Match(p.rest, rest))
}

// hasPassword takes the same time whichever password matches, and however much of it.
func (u *User) hasPassword(given digest) bool {
	matches := 0
	for _, password := range u.passwords {
		matches |= subtle.ConstantTimeCompare(password[:], given[:])
	}
	return matches == 1
}

// MayRun reports whether the user was granted a command, whose name is in capitals.
func (u *User) MayRun(command string) bool {
	return u != nil && (u.commands == nil || u.commands[command])
}

// GrantToAdd names the grant that decides on an INCRBY. Either allows adding 1, because redis-py sends INCR so.
func (u *User) GrantToAdd(one bool) string {
	if one && u.MayRun("INCR") {
		return "INCR"
	}
	return "INCRBY"
}

// MayUse reports whether one of the user's patterns covers the name of a counter or sequence.
func (u *User) MayUse(name string) bool {
	return u != nil && slices.ContainsFunc(u.patterns, func(p pattern) bool { return p.covers(name) })
}

// CheckCommand is MayRun with the reason.
func (u *User) CheckCommand(command string) *api.Refusal {
	switch {
	case u == nil:
		return ErrNoLogin
	case u.MayRun(command):
		return nil
	}
	return api.Refuse(api.NoPerm, "User %s has no permissions to run the '%s' command; that takes +%[2]s in the users file", u.name, strings.ToLower(command))
}

// CheckName is MayUse with the reason.
func (u *User) CheckName(name string) *api.Refusal {
	switch {
	case u == nil:
		return ErrNoLogin
	case u.MayUse(name):
		return nil
	}
	return api.Refuse(api.NoPerm, "User %s has no permissions to access the %.80q key; no ~pattern in the users file covers it", u.name, name)
}

// CheckEveryName refuses a user who does not have the pattern ~*.
func (u *User) CheckEveryName() *api.Refusal {
	switch {
	case u == nil:
		return ErrNoLogin
	case slices.Contains(u.patterns, newPattern("*")):
		return nil
	}
	return api.Refuse(api.NoPerm, "User %s has no permissions to access every key, as this command does; that takes ~* in the users file", u.name)
}
