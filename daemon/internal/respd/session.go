package respd

import (
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/users"
)

// What stock Redis clients send around their real work.

// redisVersion is the Redis whose replies the counters follow. Clients choose commands by it.
const redisVersion = "7.0.0"

var errHelloWithoutLogin = api.Refuse(api.NoAuth, "HELLO must be called with the client already authenticated, or as HELLO 3 AUTH user password")

func ping(c *conn, args [][]byte, _ int) {
	if len(args) == 1 {
		c.output().simple("PONG")
	} else {
		c.server.out = resp.AppendBulk(c.server.out, args[1])
	}
}

func hello(c *conn, args [][]byte, _ int) {
	version := c.version
	if len(args) > 1 {
		if text := string(args[1]); text != "2" && text != "3" {
			c.server.out = resp.AppendError(c.server.out, "NOPROTO unsupported protocol version")
			return
		}
		version = resp.Version(args[1][0] - '0')
	}
	if refusal := c.applyHelloOptions(args[min(2, len(args)):]); refusal != nil {
		c.refuseLogin(refusal)
		return
	}
	c.version = version
	c.server.out = version.AppendMap(c.server.out, 7)
	for _, word := range []string{"server", "snowflaked", "version", redisVersion, "mode", "standalone", "role", "master", "proto"} {
		c.output().bulk(word)
	}
	c.output().integer(int64(version))
	c.output().bulk("id")
	c.output().integer(c.id)
	c.output().bulk("modules")
	c.server.out = resp.AppendArray(c.server.out, 0)
}

// applyHelloOptions changes nothing unless it can apply them all.
func (c *conn) applyHelloOptions(options [][]byte) *api.Refusal {
	var login [][]byte
	name := []byte(c.name)
	for len(options) > 0 {
		switch option := upper(options[0]); {
		case option == "AUTH" && len(options) >= 3:
			login, options = options[1:3], options[3:]
		case option == "SETNAME" && len(options) >= 2:
			name, options = options[1], options[2:]
		default:
			return errSyntax
		}
	}
	if refusal := counter.CheckName(name); refusal != nil {
		return refusal
	}
	if login != nil {
		if refusal := c.logIn(string(login[0]), login[1]); refusal != nil {
			return refusal
		}
	}
	if c.user == nil && c.listener.Origin == users.Network {
		return errHelloWithoutLogin
	}
	c.name = string(name)
	return nil
}

func (c *conn) setName(name []byte) {
	if refusal := counter.CheckName(name); refusal != nil {
		c.refuse(refusal)
		return
	}
	c.name = string(name)
	c.output().ok()
}

func client(c *conn, args [][]byte, _ int) {
	switch action := upper(args[1]); {
	case action == "SETINFO" || action == "NO-EVICT" || action == "NO-TOUCH":
		c.output().ok()
	case action == "SETNAME" && len(args) == 3:
		c.setName(args[2])
	case action == "GETNAME" && c.name == "":
		c.output().null()
	case action == "GETNAME":
		c.output().bulk(c.name)
	case action == "ID":
		c.output().integer(c.id)
	case action == "TRACKING":
		// Accepting it would let the client cache a counter and never hear of a change.
		c.refuse(api.Refuse(api.BadRequest, "unknown subcommand 'TRACKING' of CLIENT; turn off client-side caching, in rueidis with DisableCache"))
	default:
		// Clients probe for features this way on connecting, so it does not count as a refusal.
		c.server.out = resp.AppendError(c.server.out, api.Refuse(api.BadRequest, "unknown subcommand %.40q of CLIENT", args[1]).Error())
	}
}

func selectDB(c *conn, args [][]byte, _ int) {
	if string(args[1]) == "0" {
		c.output().ok()
	} else {
		c.refuse(api.Refuse(api.BadRequest, "DB index is out of range: there is only database 0"))
	}
}

// describeCommands describes none, which clients take as "nothing special about any".
func describeCommands(c *conn, args [][]byte, _ int) {
	switch s := c.server; {
	case len(args) > 1 && upper(args[1]) == "COUNT":
		c.output().integer(int64(len(commands)))
	case len(args) > 1 && upper(args[1]) == "DOCS":
		s.out = c.version.AppendMap(s.out, 0)
	default:
		s.out = resp.AppendArray(s.out, 0)
	}
}

func config(c *conn, args [][]byte, _ int) {
	if upper(args[1]) != "GET" {
		c.refuse(api.Refuse(api.BadRequest, "only CONFIG GET is served; the daemon is configured by its flags"))
		return
	}
	known := map[string]string{"save": "", "appendonly": "yes", "databases": "1"}
	var pairs []string
	for _, arg := range args[2:] {
		name := strings.ToLower(string(arg))
		if value, ok := known[name]; ok {
			pairs = append(pairs, name, value)
			delete(known, name)
		}
	}
	c.server.out = c.version.AppendMap(c.server.out, len(pairs)/2)
	for _, word := range pairs {
		c.output().bulk(word)
	}
}

func quit(c *conn, _ [][]byte, _ int) {
	c.output().ok()
	c.state = closing
}

func reset(c *conn, _ [][]byte, _ int) {
	c.txn, c.version, c.name = transaction{}, 2, ""
	c.logOut()
	c.output().simple("RESET")
}
