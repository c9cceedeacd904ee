package client

import (
	"context"
	"encoding/json"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// These calls are what the commands freeze, thaw, export and import are made of.

func parseJSON[Report api.Freeze | api.Thawed | api.Imported | api.Held | api.Unheld | []api.Member](reply resp.Reply, err error) (parsed Report, _ error) {
	if err == nil {
		err = json.Unmarshal([]byte(reply.Text), &parsed)
	}
	return parsed, err
}

// Freeze stops the cluster's counters and new blocks of sequences, and if moving also new claims on slots.
func (c *Client) Freeze(ctx context.Context, note string, moving bool) (api.Freeze, error) {
	words := []string{"FREEZE", "NOTE", note}
	if moving {
		words = append(words, "MOVING")
	}
	return parseJSON[api.Freeze](c.ask(ctx, words...))
}

// Thaw adds skip to the counters and sequences that match a Redis glob. With the pattern "*" it ends the freeze.
func (c *Client) Thaw(ctx context.Context, skip int64, pattern string) (api.Thawed, error) {
	return c.EndFreeze(ctx, api.ThawRequest{Skip: &skip, Match: pattern})
}

// EndFreeze ends a freeze if nothing can be missing, or if the request has a skip for every name.
// It waits for the fleet to refill etcd, so give it a context with a deadline of some minutes.
// It is sent once, and so fails soon if etcd is away.
func (c *Client) EndFreeze(ctx context.Context, request api.ThawRequest) (api.Thawed, error) {
	words := []string{"THAW"}
	if request.CancelMove {
		words = append(words, "CANCELMOVE")
	}
	if request.Skip != nil {
		words = append(words, decimal(*request.Skip))
	}
	if request.Match != "" {
		words = append(words, "MATCH", request.Match)
	}
	thaw := c.request(ctx, words...)
	thaw.exact = true
	return parseJSON[api.Thawed](c.daemons[:1].send(ctx, thaw))
}

// ExportPage returns some lines of an export, and the cursor of the next.
// The first cursor, and the one after the last, is "0".
func (c *Client) ExportPage(ctx context.Context, cursor string) (lines, next string, err error) {
	reply, err := c.ask(ctx, "EXPORT", cursor)
	if err != nil {
		return "", "", err
	} else if len(reply.Items) != 2 {
		return "", "", resp.ErrMalformed
	}
	return reply.Items[1].Text, reply.Items[0].Text, nil
}

// ImportLines applies as many lines of an export as fit one request. header is the export's first line, or "".
func (c *Client) ImportLines(ctx context.Context, header string, lines []string) (api.Imported, error) {
	return parseJSON[api.Imported](c.ask(ctx, append([]string{"IMPORT", header}, lines...)...))
}
