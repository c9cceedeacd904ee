package respd

import (
	"context"
	"slices"
	"strconv"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/record"
)

func scan(c *conn, args [][]byte, _ int) {
	c.scanPage(record.Counters, args, func(out []byte, found record.Counter) []byte { return resp.AppendBulk(out, found.Name) })
}

func listCounters(c *conn, args [][]byte, _ int) { c.scanPage(record.Counters, args, appendEntry) }

func listSequences(c *conn, args [][]byte, _ int) { c.scanPage(record.Sequences, args, appendEntry) }

// appendEntry writes the name, the value, and the expiry in Unix milliseconds or 0.
func appendEntry(out []byte, found record.Counter) []byte {
	return resp.AppendInt(resp.AppendBulkInt(resp.AppendBulk(resp.AppendArray(out, 3), found.Name), found.Value), found.ExpiresMs)
}

func (c *conn) scanPage(space record.Space, args [][]byte, appendItem func([]byte, record.Counter) []byte) {
	cursor, pattern, refusal := parseScan(args)
	if refusal != nil {
		c.refuse(refusal)
		return
	}
	s, user := c.server, c.user
	c.call(func(ctx context.Context) (out []byte, err error) {
		err = s.core.Listing(ctx, func() error {
			page, next, err := s.core.Counters.Scan(ctx, space, cursor, pattern)
			page = slices.DeleteFunc(page, func(found record.Counter) bool { return !user.MayUse(found.Name) })
			out = resp.AppendArray(resp.AppendBulkInt(resp.AppendArray(nil, 2), int64(next)), len(page))
			for _, found := range page {
				out = appendItem(out, found)
			}
			return err
		})
		return out, err
	})
}

func parseScan(args [][]byte) (cursor uint64, pattern string, refusal *api.Refusal) {
	cursor, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return 0, "", api.Refuse(api.BadRequest, "invalid cursor")
	}
	pattern, otherType := "*", false
	for options := args[2:]; len(options) > 0 && refusal == nil; options = options[2:] {
		if len(options) < 2 {
			return 0, "", errSyntax
		}
		switch upper(options[0]) {
		case "MATCH":
			pattern, refusal = string(options[1]), counter.CheckName(options[1])
		case "COUNT": // a hint, as in Redis
			var count int64
			if count, refusal = parseInteger(options[1]); refusal == nil && count < 1 {
				refusal = errSyntax
			}
		case "TYPE":
			otherType = upper(options[1]) != "STRING"
		default:
			refusal = errSyntax
		}
	}
	if otherType {
		pattern = "[]" // matches nothing
	}
	return cursor, pattern, refusal
}
