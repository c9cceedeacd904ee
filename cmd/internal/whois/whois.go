// Package whois finds the hosts that made many IDs, and reads each slot's history once.
package whois

import (
	"time"

	"snowflaked/api"
)

const (
	// An ID this recent may have been made after its slot's history was read, as when a log is followed.
	recent     = time.Minute
	rereadWait = time.Second
	// maxTenures bounds the memory of the histories that are kept.
	maxTenures = 1 << 20
)

// Finder is not safe for concurrent use.
type Finder struct {
	read    func(api.Parts) (api.SlotHistory, error)
	now     func() time.Time
	known   map[api.Slot]history
	tenures int
}

type history struct {
	api.SlotHistory
	readAt time.Time
}

// New returns a Finder that calls read for the history of an ID's slot.
func New(read func(api.Parts) (api.SlotHistory, error), now func() time.Time) *Finder {
	return &Finder{read: read, now: now, known: map[api.Slot]history{}}
}

// Find says which host made an ID.
func (f *Finder) Find(id api.Parts) (api.Origin, error) {
	known, found := f.known[id.Slot]
	if !found || id.Time().After(known.readAt.Add(-recent)) && f.now().Sub(known.readAt) >= rereadWait {
		readAt := f.now()
		fresh, err := f.read(id)
		if err != nil {
			return api.Origin{}, err
		}
		if f.tenures += len(fresh.Tenures) + 1; f.tenures > maxTenures {
			f.known, f.tenures = map[api.Slot]history{}, 0
		}
		known = history{SlotHistory: fresh, readAt: readAt}
		f.known[id.Slot] = known
	}
	return api.Origin{Parts: id, Host: known.HostAt(id.Time())}, nil
}
