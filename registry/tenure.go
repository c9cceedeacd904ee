package registry

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"snowflaked/api"
)

const (
	historyLasts = 366 * 24 * time.Hour
	// maxHistoryBytes bounds the packed history of one slot.
	maxHistoryBytes = 64 << 10
	// restoreSlack covers a slot that is taken over between a restore and the moment at which a host notices it.
	restoreSlack = time.Minute
)

// tenure is a period in which one host held a slot. Its times are Unix milliseconds.
type tenure struct {
	Host  string `json:"host"`
	From  int64  `json:"from"`
	Until int64  `json:"until"`
	// Renewed is the holder's last write, if it never released the slot. From then on the slot was only reserved.
	Renewed int64 `json:"renewed,omitempty"`
	// Replaced is when the next holder found it so.
	Replaced int64 `json:"replaced,omitempty"`
}

// datedMark is a mark as it is stored: with the start of its holder's tenure, which only the history needs.
type datedMark struct {
	Mark
	From time.Time `json:"from,omitzero"`
}

func (s SlotView) datedMark() (mark datedMark) {
	_ = json.Unmarshal([]byte(s.MarkVersion.Value), &mark) // a missing or unreadable mark has no start
	mark.Mark = s.Mark
	return mark
}

func (m datedMark) encode() string {
	text, _ := json.Marshal(m) // fails only for a time past the year 9999, which reads back as unreadable
	return string(text)
}

// tenureOf returns the tenure that a mark describes. Older daemons and unhold write marks that describe none.
func tenureOf(mark datedMark) (t tenure, known bool) {
	t = tenure{Host: mark.Host, From: mark.From.UnixMilli(), Until: mark.Until.UnixMilli()}
	if mark.Token != "" {
		t.Renewed = mark.Clock.UnixMilli()
	}
	return t, !mark.From.IsZero() && t.From <= t.Until
}

// presentTenure is that of the slot's last holder. A live holder's key gives it even for an older daemon.
func (s SlotView) presentTenure() (t tenure, known bool) {
	mark := s.datedMark()
	holds := s.Live() && mark.Token != "" && mark.Host == s.Holder.Host
	if holds && mark.From.IsZero() {
		mark.From = s.Holder.Since
	}
	t, known = tenureOf(mark)
	if holds {
		t.Renewed = 0
	}
	return t, known
}

// tenures returns the mark to store, which says when its tenure began, and the tenure that the write ends, if any.
func (w SlotWrite) tenures() (mark datedMark, ended tenure, ends bool) {
	mark, seen := datedMark{Mark: w.Mark}, w.Seen.datedMark()
	since := mark.Clock
	if w.Holder != nil && !w.Holder.Since.IsZero() {
		since = w.Holder.Since
	}
	switch {
	case mark.Token == "": // a release
		seen.Token, seen.Until = "", mark.Until
		ended, ends = tenureOf(seen)
		return mark, ended, ends

	case mark.Token == seen.Token && mark.Host == seen.Host: // an extension, or a resumed claim
		mark.From = seen.From
		if seen.From.IsZero() {
			mark.From = since
		}
		return mark, tenure{}, false

	case mark.Token == seen.Token: // a claim resumed under another name
		mark.From = mark.Clock
		seen.Token, seen.Until = "", mark.Clock.Add(-time.Millisecond)
		ended, ends = tenureOf(seen)
		return mark, ended, ends
	}

	if since.Before(seen.Until) {
		// This claim began inside the last one's reservation, so etcd has forgotten a release.
		seen.Token, seen.Until = "", seen.Clock
	}
	// An ID carries the start of its tick, and a new holder never uses the last one's tick.
	layout := w.Cluster.Layout
	firstTick := max(layout.TickAt(since.UnixMilli()), layout.TickAt(max(seen.Until.UnixMilli(), 0))+1)
	mark.From = time.UnixMilli(layout.StartOf(firstTick)).UTC()
	ended, ends = tenureOf(seen)
	if ended.Renewed != 0 {
		ended.Replaced = mark.Clock.UnixMilli()
	}
	return mark, ended, ends
}

// certain leaves out the end of a reservation that was open when etcd was restored.
// Its holder may have released the slot to another host, and etcd forgotten both.
func (t tenure) certain(restoresMs []int64) api.Tenure {
	wasOpen := func(restoreMs int64) bool {
		return t.Renewed != 0 && t.Renewed < restoreMs && (t.Replaced == 0 || t.Replaced > restoreMs-restoreSlack.Milliseconds())
	}
	if slices.ContainsFunc(restoresMs, wasOpen) {
		t.Until = min(t.Until, t.Renewed)
	}
	return api.Tenure{Host: t.Host, FromMs: t.From, UntilMs: t.Until}
}

func encodeTenures(tenures ...tenure) string {
	text, _ := json.Marshal(tenures) // never fails for strings and numbers
	return string(text)
}

// trim keeps a year of a slot's history within maxHistoryBytes. When room is short it drops
// the shortest tenures, so that a crash loop cannot push out the rest of the year.
func trim(tenures []tenure) []tenure {
	if len(tenures) == 0 {
		return nil
	}
	byStart := func(a, b tenure) int { return cmp.Compare(a.From, b.From) }
	slices.SortFunc(tenures, byStart)
	// Age is measured from the middle one of the latest tenures, which one wrong clock cannot move.
	recent := tenures[max(len(tenures)-packAt, 0):]
	oldestMs := recent[len(recent)/2].From - historyLasts.Milliseconds()
	tenures = slices.DeleteFunc(tenures, func(t tenure) bool { return t.Until < oldestMs })
	if len(encodeTenures(tenures...)) <= maxHistoryBytes {
		return tenures
	}
	// The latest are kept however short they are: they are the ones that are asked about.
	slices.Reverse(tenures)
	slices.SortStableFunc(tenures[min(packAt, len(tenures)):], func(a, b tenure) int { return cmp.Compare(b.Until-b.From, a.Until-a.From) })
	size := 0
	for n, t := range tenures {
		if size += len(encodeTenures(t)); size > maxHistoryBytes {
			tenures = tenures[:n]
			break
		}
	}
	slices.SortFunc(tenures, byStart)
	return tenures
}
