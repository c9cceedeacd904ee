package idlist

import (
	"time"

	"snowflaked/api"
)

// verdict says whether a number among other text is an ID.
type verdict uint8

const (
	unlikely    verdict = iota
	doubtful            // left out, but the user is told
	farAhead            // over a year in the future, which a wrong layout also causes
	perhapsTime         // as good an ID as it is a recent Unix time
	likely
)

const (
	hourMs = 3_600_000
	dayMs  = 24 * hourMs
	yearMs = 365 * dayMs

	// smallestID keeps counts and row numbers out, however young the layout.
	smallestID = 1_000_000
	// smallestMangled is the least that a formatted number alone on its line must be to have been an ID and not a price.
	smallestMangled = 1_000_000_000_000
	// longNumber is above phone numbers, card numbers and Unix microseconds.
	longNumber = 10_000_000_000_000_000
	// earliestMs, in 2001, is before any such ID, and is where Unix times got their present number of digits.
	earliestMs = 1_000_000_000_000
)

// judge tells IDs from other numbers by the time that they decode to.
type judge struct {
	layout  api.PublishedLayout
	epochMs int64
	now     func() time.Time
	nowMs   int64
}

func newJudge(layout api.PublishedLayout, now func() time.Time) judge {
	j := judge{layout: layout, epochMs: layout.Epoch().UnixMilli(), now: now}
	j.readClock()
	return j
}

func (j *judge) readClock() { j.nowMs = j.now().UnixMilli() }

// inFirst reports whether a time is in the first 1/share of the layout's life so far.
func (j *judge) inFirst(share, unixMs int64) bool {
	return unixMs-j.epochMs < (j.nowMs-j.epochMs)/share
}

// tooEarly reports whether a number decodes to just after the epoch, as everyday numbers do.
func (j *judge) tooEarly(n number) bool {
	unixMs, valid := j.layout.UnixMs(n.value)
	return valid && (!n.isLong() || unixMs < earliestMs || n.value < longNumber && j.inFirst(100, unixMs))
}

// byValue judges a number by the time that it decodes to, and nothing else.
func (j *judge) byValue(n number) verdict {
	unixMs, valid := j.layout.UnixMs(n.value)
	switch {
	case !n.fits || !valid || !n.isLong() || unixMs < earliestMs:
		return unlikely
	case j.tooEarly(n) && unixMs < j.epochMs+hourMs:
		return unlikely
	case j.tooEarly(n):
		return doubtful
	case unixMs > j.nowMs+yearMs:
		return farAhead
	}
	return likely
}

// verdict judges a number among other text. These are not IDs:
//
//   - prices and phone numbers, told by a fraction or a leading + or 0;
//   - counts and row numbers, which decode to just after the epoch, and numbers from over a year ahead;
//   - values whose key or column has a name such as phone, amount or trace_id;
//   - Unix times from seconds to nanoseconds, if they make an unusual ID or have a name such as created_at.
//
// A name such as order_id overrides the rules that go by time, from an hour after the epoch.
// An old time in nanoseconds with no name is thus read as an ID, and in js53 so is a bare phone number of 13 digits.
func (j *judge) verdict(n number) verdict {
	if !n.isLong() || n.form == negative || n.fraction || n.isPhone() || hasTrunkPrefix(n) {
		return unlikely
	}
	byValue := j.byValue(n)
	if byValue == unlikely {
		return unlikely
	}
	if n.label == labelID || n.label == labelCopy {
		return likely
	}
	unixMs, _ := j.layout.UnixMs(n.value)
	isTime := isUnixTime(n.value, j.nowMs)
	switch {
	case isTime && (j.inFirst(10, unixMs) || unixMs > j.nowMs+dayMs):
		return unlikely // a usual time and an unusual ID
	case n.form != integer && (byValue != likely || n.label != labelNone):
		return unlikely
	case n.label == labelOther || isTime && n.label == labelTime:
		return doubtful
	case !isTime || !n.isExact() || byValue != likely:
		return byValue
	}
	return j.timeOrID(n.value)
}

// timeOrID judges a number that reads well as either. In the twitter layout, every Unix time in
// nanoseconds is also an ID from 2018 or later.
func (j *judge) timeOrID(value uint64) verdict {
	const wholeMillisecond = 1_000_000
	if value%wholeMillisecond == 0 {
		return doubtful
	}
	if readsAsTimeIn(value, j.nowMs-30*dayMs, j.nowMs+dayMs) {
		return perhapsTime
	}
	return likely
}

// hasTrunkPrefix reports whether a number starts with 0, as a phone number may, and is too short for an ID padded with zeros.
func hasTrunkPrefix(n number) bool {
	const paddedDigits = 19
	return n.form == integer && n.text[0] == '0' && len(n.text) < paddedDigits
}

func isUnixTime(value uint64, nowMs int64) bool {
	return readsAsTimeIn(value, earliestMs, nowMs+10*yearMs)
}

// readsAsTimeIn reports whether a number is a time of the period in Unix seconds, milliseconds, microseconds or nanoseconds.
func readsAsTimeIn(value uint64, fromMs, toMs int64) bool {
	for range 4 {
		if value >= uint64(fromMs/1000) && value <= uint64(toMs/1000) {
			return true
		}
		value /= 1000
	}
	return false
}
