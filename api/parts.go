package api

import (
	"strconv"
	"time"
)

// Parts is a decoded ID.
type Parts struct {
	ID     ID
	UnixMs int64
	Slot
	Sequence int
}

// Time is when the ID was made, to the layout's tick.
func (p Parts) Time() time.Time { return time.UnixMilli(p.UnixMs).UTC() }

// AppendJSON appends the parts as one JSON object.
func (p Parts) AppendJSON(out []byte) []byte {
	out = strconv.AppendInt(append(out, `{"id":"`...), int64(p.ID), 10)
	out = AppendTime(append(out, `","time":"`...), p.Time())
	out = strconv.AppendInt(append(out, `","unix_ms":`...), p.UnixMs, 10)
	out = strconv.AppendInt(append(out, `,"datacenter":`...), int64(p.Datacenter), 10)
	out = strconv.AppendInt(append(out, `,"worker":`...), int64(p.Worker), 10)
	out = strconv.AppendInt(append(out, `,"sequence":`...), int64(p.Sequence), 10)
	return append(out, '}')
}

// MarshalJSON writes id, time, unix_ms, datacenter, worker and sequence.
func (p Parts) MarshalJSON() ([]byte, error) { return p.AppendJSON(nil), nil }
