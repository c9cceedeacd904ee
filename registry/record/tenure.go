package record

import (
	"cmp"
	"slices"
	"time"
)

const (
	// PackAt is how many tenures of a slot have keys of their own before they are packed into one.
	PackAt       = 16
	historyLasts = 366 * 24 * time.Hour
	// maxHistoryBytes bounds the packed history of one slot.
	maxHistoryBytes = 64 << 10
)

// Tenure is a period in which one host held a slot, as it is stored. Its times are Unix milliseconds.
type Tenure struct {
	Host  string `json:"host"`
	From  int64  `json:"from"`
	Until int64  `json:"until"`
}

// tenure returns the tenure that a mark describes. Older daemons and unhold write marks that describe none.
func (m Mark) tenure() (t Tenure, known bool) {
	t = Tenure{Host: m.Host, From: m.From.UnixMilli(), Until: m.Until.UnixMilli()}
	return t, !m.From.IsZero() && t.From <= t.Until
}

// endedAt returns the tenure that a mark describes, cut short at a time.
func (m Mark) endedAt(end time.Time) (t Tenure, known bool) {
	if end.Before(m.Until) {
		m.Until = end
	}
	return m.tenure()
}

// outlivedLoss reports whether etcd has lost history since the mark was written. Its holder may then
// have released the slot to another host at any time after the write, and etcd have forgotten both.
func (m Mark) outlivedLoss(cluster ClusterView) bool { return m.Era != "" && m.Era != cluster.Era.ID }

// PresentTenure is that of the slot's last holder. A live holder's key gives it where a stored mark lacks its start.
func (s SlotView) PresentTenure(cluster ClusterView) (t Tenure, known bool) {
	mark := s.Mark
	if mark.From.IsZero() && s.Live() && mark.Token != "" && mark.Host == s.Holder.Host {
		mark.From = s.Holder.Since
	}
	if mark.outlivedLoss(cluster) {
		return mark.endedAt(mark.Clock)
	}
	return mark.tenure()
}

// Tenures returns the mark to store, which says when its tenure began, and the tenure that the write ends, if any.
func (w SlotWrite) Tenures() (mark Mark, ended Tenure, ends bool) {
	mark, seen := w.Mark, w.Seen.Mark
	since := mark.Clock
	if w.Holder != nil && !w.Holder.Since.IsZero() {
		since = w.Holder.Since
	}
	mark.Era, mark.Format = w.Cluster.Era.ID, Format
	if mark.Token == "" { // a release
		seen.Until = mark.Until
		ended, ends = seen.tenure()
		return mark, ended, ends
	}
	switch {
	case mark.Token == seen.Token && mark.Host == seen.Host: // an extension, or a resumed claim
		mark.From = seen.From
		if seen.From.IsZero() {
			mark.From = since
		}
		return mark, Tenure{}, false

	case mark.Token == seen.Token: // a claim resumed under another name
		mark.From = mark.Clock
		ended, ends = seen.endedAt(mark.Clock.Add(-time.Millisecond))
		return mark, ended, ends
	}

	// A claim that began inside the last one's reservation also shows that etcd has forgotten a release.
	lastUntil := seen.Until
	if seen.Token != "" && (seen.outlivedLoss(w.Cluster) || since.Before(seen.Until)) {
		lastUntil = seen.Clock
	}
	// An ID carries the start of its tick, and a new holder never uses the last one's tick.
	layout := w.Cluster.Layout
	firstTick := max(layout.TickAt(since.UnixMilli()), layout.TickAt(max(lastUntil.UnixMilli(), 0))+1)
	mark.From = time.UnixMilli(layout.StartOf(firstTick)).UTC()
	ended, ends = seen.endedAt(lastUntil)
	return mark, ended, ends
}

// Trim keeps a year of a slot's history within maxHistoryBytes. When room is short it drops
// the shortest tenures, so that a crash loop cannot push out the rest of the year.
func Trim(tenures []Tenure) []Tenure {
	if len(tenures) == 0 {
		return nil
	}
	byStart := func(a, b Tenure) int { return cmp.Compare(a.From, b.From) }
	slices.SortFunc(tenures, byStart)
	// Age is measured from the middle one of the latest tenures, which one wrong clock cannot move.
	recent := tenures[max(len(tenures)-PackAt, 0):]
	oldestMs := recent[len(recent)/2].From - historyLasts.Milliseconds()
	tenures = slices.DeleteFunc(tenures, func(t Tenure) bool { return t.Until < oldestMs })
	if len(Encode(tenures)) <= maxHistoryBytes {
		return tenures
	}
	// The latest are kept however short they are: they are the ones that are asked about.
	slices.Reverse(tenures)
	slices.SortStableFunc(tenures[min(PackAt, len(tenures)):], func(a, b Tenure) int { return cmp.Compare(b.Until-b.From, a.Until-a.From) })
	size := 0
	for n, t := range tenures {
		if size += len(Encode([]Tenure{t})); size > maxHistoryBytes {
			tenures = tenures[:n]
			break
		}
	}
	slices.SortFunc(tenures, byStart)
	return tenures
}
