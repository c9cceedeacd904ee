package respd

import (
	"cmp"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/users"
)

// access is what a command asks of a client, if there is a users file.
type access uint8

const (
	needsGrant      access = iota // +command
	needsGrantOnTCP               // nothing on the Unix socket
	needsLoginOnTCP               // what clients send on connecting
	needsNothing
)

// scope says which of a command's arguments are names that the user's patterns must cover.
// The zero value is the strictest, so that a command which forgets to say is safe.
type scope uint8

const (
	everyName scope = iota // it reaches all counters and sequences, and so needs ~*
	noNames                // it has none, or leaves out of its reply those that the user may not use
	firstArg
	allArgs
)

var errNoPasswords = api.Refuse(api.BadRequest, "AUTH is not used here: the daemon has no --users-file, and the socket's group grants access; remove the client's password")

// isExempt reports whether the client may run a command without a grant.
func (c *conn) isExempt(cmd *command) bool {
	local := c.listener.Origin == users.Local
	switch cmd.access {
	case needsNothing:
		return true
	case needsLoginOnTCP:
		return local || c.user != nil
	case needsGrantOnTCP:
		return local
	default:
		return false
	}
}

// authorize returns why the client may not make a request, if it may not.
func (c *conn) authorize(cmd *command, args [][]byte) *api.Refusal {
	if c.isExempt(cmd) {
		return nil
	}
	grant := cmd.name
	if grant == "INCRBY" {
		grant = c.user.GrantToAdd(string(args[2]) == "1")
	}
	if refusal := c.user.CheckCommand(grant); refusal != nil {
		return refusal
	}
	var names [][]byte
	switch cmd.scope {
	case everyName:
		return c.user.CheckEveryName()
	case firstArg:
		names = args[1:2]
	case allArgs:
		names = args[1:]
	case noNames:
	}
	for _, name := range names {
		if refusal := c.user.CheckName(string(name)); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (c *conn) mayUseAny(names [][]byte) bool {
	return slices.ContainsFunc(names, func(name []byte) bool { return c.user.MayUse(string(name)) })
}

func auth(c *conn, args [][]byte, _ int) {
	name := users.DefaultName
	if len(args) == 3 {
		name = string(args[1])
	}
	if refusal := c.logIn(name, args[len(args)-1]); refusal != nil {
		c.refuseLogin(refusal)
		return
	}
	c.output().ok()
}

// refuseLogin holds back the refusal of a wrong password, and with it the connection's next request.
func (c *conn) refuseLogin(refusal *api.Refusal) {
	if refusal.Code != api.WrongPass {
		c.refuse(refusal)
		return
	}
	c.wait(waiting, func(c *conn) { c.refuse(refusal) })
	time.AfterFunc(users.FailedLoginDelay, c.wake)
}

// logIn leaves the connection as it was if it fails, as Redis does.
func (c *conn) logIn(name string, password []byte) *api.Refusal {
	s := c.server
	if s.users == nil {
		return cmp.Or(s.core.Fault, errNoPasswords) // a daemon that could not start has read no users file
	}
	credentials := users.NewCredentials(name, password)
	user := s.users.Identify(credentials, c.listener.Origin)
	if user == nil {
		// Not even the name is logged: it may be a password in the wrong place.
		s.complain("refusing logins", "a client at "+c.peer()+" gave a wrong user name or password")
		return users.ErrWrongPassword
	}
	c.become(user, credentials)
	return nil
}

// logOut makes the client what it is on connecting: the default user, or anonymous.
func (c *conn) logOut() { c.become(c.server.users.Identify(nil, c.listener.Origin), nil) }

func (c *conn) become(user *users.User, credentials *users.Credentials) {
	c.user, c.credentials = user, credentials
	if user == nil {
		c.noteAnonymous()
	} else {
		c.forgetAnonymous()
	}
}

// applyUsers judges every connection by a new reading of the users file. One whose login no longer
// holds is closed after its reply, so that its client connects again, perhaps with a new password.
func (s *Server) applyUsers(table *users.Table) {
	s.users = table
	for _, c := range s.clients() {
		user := table.Identify(c.credentials, c.listener.Origin)
		switch {
		case user != nil:
			c.become(user, c.credentials)
		case c.user != nil:
			c.become(nil, nil)
			c.noteLostWatch() // its client may be back before this connection is closed
			c.endInput()
		}
	}
}
