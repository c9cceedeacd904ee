package resp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"snowflaked/api"
)

// Reply is a RESP2 reply as a client reads it.
type Reply struct {
	Kind  byte    // '+', '-', ':', '$' or '*'
	Null  bool    // a missing string or array
	Text  string  // a status, an error or a bulk string
	Int   int64   // an integer
	Items []Reply // an array
}

// ErrMalformed means that the peer does not speak the protocol.
var ErrMalformed = errors.New("malformed reply")

// Bounds on a reply, far above anything that the daemon sends.
const (
	maxReplyLength = 64 << 20
	maxReplyDepth  = 8
)

// Err returns the refusal that an error reply carries, or nil.
func (r Reply) Err() error {
	if r.Kind == '-' {
		return api.ParseRefusal(r.Text)
	}
	return nil
}

// ReadReply reads one RESP2 reply. An error reply is a Reply, not an error.
func ReadReply(in *bufio.Reader) (Reply, error) { return readReply(in, 0) }

func readReply(in *bufio.Reader, depth int) (Reply, error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return Reply{}, err
	}
	reply, body := Reply{Kind: line[0]}, bytes.TrimRight(line[1:], "\r\n")
	if reply.Kind == '+' || reply.Kind == '-' {
		reply.Text = string(body)
		return reply, nil
	}
	n, err := strconv.ParseInt(string(body), 10, 64)
	switch {
	case err == nil && reply.Kind == ':':
		reply.Int = n
	case err != nil || n > maxReplyLength || depth > maxReplyDepth || reply.Kind != '$' && reply.Kind != '*':
		return Reply{}, fmt.Errorf("%w: %.40q", ErrMalformed, line)
	case n < 0:
		reply.Null = true
	case reply.Kind == '$':
		text := make([]byte, n+2)
		_, err = io.ReadFull(in, text)
		reply.Text = string(text[:n])
	default:
		reply.Items = make([]Reply, 0, min(n, api.MaxBatch))
		for ; n > 0 && err == nil; n-- {
			var item Reply
			item, err = readReply(in, depth+1)
			reply.Items = append(reply.Items, item)
		}
	}
	return reply, err
}
