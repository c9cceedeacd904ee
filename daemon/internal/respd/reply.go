package respd

import (
	"bytes"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// output is where replies go, in the protocol version of the connection whose turn it is.
// It is all that a command's render function can reach.
type output struct {
	buffer  *[]byte
	version resp.Version
}

func (c *conn) output() output { return output{&c.server.out, c.version} }

func (o output) simple(text string) { *o.buffer = resp.AppendSimple(*o.buffer, text) }

func (o output) ok() { o.simple("OK") }

func (o output) integer(n int64) { *o.buffer = resp.AppendInt(*o.buffer, n) }

func (o output) null() { *o.buffer = o.version.AppendNull(*o.buffer) }

func (o output) bulk(text string) { *o.buffer = resp.AppendBulk(*o.buffer, text) }

func (o output) bulkInt(n int64) { *o.buffer = resp.AppendBulkInt(*o.buffer, n) }

func (o output) array(length int) { *o.buffer = resp.AppendArray(*o.buffer, length) }

func (c *conn) refuse(refusal *api.Refusal) { c.refuseEach(refusal, 1) }

func (c *conn) refuseEach(refusal *api.Refusal, requests int) {
	s := c.server
	s.core.Metrics.Refused(refusal.Code, requests)
	s.out = append(s.out, bytes.Repeat(resp.AppendError(nil, refusal.Error()), requests)...)
}
