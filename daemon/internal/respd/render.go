package respd

import (
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
)

// Counter commands, from their operations' results to replies.

func renderOK(c *conn, _ []counter.Op) { c.ok() }

func renderValue(c *conn, ops []counter.Op) { c.integer(ops[0].Result.Value) }

func renderText(c *conn, ops []counter.Op) {
	if result := ops[0].Result; result.Existed {
		c.server.out = resp.AppendBulkInt(c.server.out, result.Value)
	} else {
		c.null()
	}
}

func renderTexts(c *conn, ops []counter.Op) {
	c.server.out = resp.AppendArray(c.server.out, len(ops))
	for i := range ops {
		renderText(c, ops[i:])
	}
}

func renderSet(c *conn, ops []counter.Op) {
	switch {
	case ops[0].Flags.Has(counter.ReturnOld):
		renderText(c, ops)
	case ops[0].Result.Changed:
		c.ok()
	default:
		c.null()
	}
}

func renderChanged(c *conn, ops []counter.Op) {
	if ops[0].Result.Changed {
		c.integer(1)
	} else {
		c.integer(0)
	}
}

func renderExisted(c *conn, ops []counter.Op) {
	var count int64
	for i := range ops {
		if ops[i].Result.Existed {
			count++
		}
	}
	c.integer(count)
}

func renderType(c *conn, ops []counter.Op) {
	kind := "none"
	if ops[0].Result.Existed {
		kind = "string"
	}
	c.server.out = resp.AppendSimple(c.server.out, kind)
}

func renderTTL(unit timeUnit) func(*conn, []counter.Op) {
	return func(c *conn, ops []counter.Op) {
		switch result := ops[0].Result; {
		case !result.Existed:
			c.integer(-2)
		case result.Value < 0:
			c.integer(-1)
		default:
			c.integer((result.Value + unit.ms/2) / unit.ms)
		}
	}
}

func renderFloor(c *conn, ops []counter.Op) {
	c.server.core.Sequences.Raised(ops[0])
	c.ok()
}
