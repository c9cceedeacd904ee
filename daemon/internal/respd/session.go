package respd

import (
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
)

// What stock Redis clients send around their real work.

// redisVersion is the Redis whose replies the counters follow. Clients choose commands by it.
const redisVersion = "7.0.0"

var errNoPasswords = api.Refuse(api.BadRequest, "AUTH is not used here: the socket's group grants access; remove the client's password")

func ping(c *conn, args [][]byte, _ int) {
	if len(args) == 1 {
		c.server.out = resp.AppendSimple(c.server.out, "PONG")
	} else {
		c.server.out = resp.AppendBulk(c.server.out, args[1])
	}
}

func auth(c *conn, _ [][]byte, _ int) { c.refuse(errNoPasswords) }

func hello(c *conn, args [][]byte, _ int) {
	version := c.version
	if len(args) > 1 {
		if text := string(args[1]); text != "2" && text != "3" {
			c.server.out = resp.AppendError(c.server.out, "NOPROTO unsupported protocol version")
			return
		}
		version = resp.Version(args[1][0] - '0')
	}
	for options := args[min(2, len(args)):]; len(options) > 0; options = options[2:] {
		switch option := upper(options[0]); {
		case option == "AUTH":
			c.refuse(errNoPasswords)
			return
		case option != "SETNAME" || len(options) < 2:
			c.refuse(errSyntax)
			return
		case !c.setName(options[1]):
			return
		}
	}
	c.version = version
	c.server.out = version.AppendMap(c.server.out, 7)
	for _, word := range []string{"server", "snowflaked", "version", redisVersion, "mode", "standalone", "role", "master", "proto"} {
		c.bulk(word)
	}
	c.integer(int64(version))
	c.bulk("id")
	c.integer(c.id)
	c.bulk("modules")
	c.server.out = resp.AppendArray(c.server.out, 0)
}

func (c *conn) setName(name []byte) bool {
	refusal := counter.CheckName(name)
	if refusal != nil {
		c.refuse(refusal)
	} else {
		c.name = string(name)
	}
	return refusal == nil
}

func client(c *conn, args [][]byte, _ int) {
	switch action := upper(args[1]); {
	case action == "SETINFO" || action == "NO-EVICT" || action == "NO-TOUCH":
		c.ok()
	case action == "SETNAME" && len(args) == 3:
		if c.setName(args[2]) {
			c.ok()
		}
	case action == "GETNAME" && c.name == "":
		c.null()
	case action == "GETNAME":
		c.bulk(c.name)
	case action == "ID":
		c.integer(c.id)
	default:
		// Clients probe for features this way on connecting, so it does not count as a refusal.
		c.server.out = resp.AppendError(c.server.out, api.Refuse(api.BadRequest, "unknown subcommand %.40q of CLIENT", args[1]).Error())
	}
}

func selectDB(c *conn, args [][]byte, _ int) {
	if string(args[1]) == "0" {
		c.ok()
	} else {
		c.refuse(api.Refuse(api.BadRequest, "DB index is out of range: there is only database 0"))
	}
}

// describeCommands describes none, which clients take as "nothing special about any".
func describeCommands(c *conn, args [][]byte, _ int) {
	switch s := c.server; {
	case len(args) > 1 && upper(args[1]) == "COUNT":
		c.integer(int64(len(commands)))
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
		c.bulk(word)
	}
}

func quit(c *conn, _ [][]byte, _ int) {
	c.ok()
	c.quitting = true
}

func reset(c *conn, _ [][]byte, _ int) {
	c.txn, c.version, c.name = transaction{}, 2, ""
	c.server.out = resp.AppendSimple(c.server.out, "RESET")
}
