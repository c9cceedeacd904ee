package api

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"
)

// Tenure is a period in which no host but one can have made IDs in a slot. Both ends belong to it.
type Tenure struct {
	Host    string `json:"host"`
	FromMs  int64  `json:"from_ms"`
	UntilMs int64  `json:"until_ms"`
}

// SlotHistory is what is known of a slot's holders. It can have gaps.
type SlotHistory struct {
	Tenures []Tenure `json:"tenures"`
}

// HostAt returns the host that held the slot at a time, or "" if the history does not say, or contradicts itself.
func (h SlotHistory) HostAt(at time.Time) string {
	host, unixMs := "", at.UnixMilli()
	for _, tenure := range h.Tenures {
		if unixMs < tenure.FromMs || unixMs > tenure.UntilMs {
			continue
		}
		if host != "" && host != tenure.Host {
			return ""
		}
		host = tenure.Host
	}
	return host
}

// Origin is a decoded ID and the host that made it.
type Origin struct {
	Parts
	Host string // empty if unknown
}

// MarshalJSON writes what Parts does, and host, which is null if unknown.
func (o Origin) MarshalJSON() ([]byte, error) {
	host := []byte("null")
	if o.Host != "" {
		host, _ = json.Marshal(o.Host) // never fails for a string
	}
	parts, err := o.Parts.MarshalJSON()
	return slices.Concat(bytes.TrimSuffix(parts, []byte("}")), []byte(`,"host":`), host, []byte("}")), err
}
