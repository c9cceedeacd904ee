package api

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxUnixMs is the last millisecond of the year 9999, the latest time that RFC 3339 can write.
const MaxUnixMs = 253_402_300_799_999

// AppendTime appends t as RFC 3339 in UTC, always with milliseconds so that columns align.
func AppendTime(out []byte, t time.Time) []byte {
	// The standard library has a fast path for this format only.
	out = t.UTC().AppendFormat(out, time.RFC3339)
	ms := t.Nanosecond() / int(time.Millisecond)
	return append(out[:len(out)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z')
}

// FormatTime is AppendTime as a string.
func FormatTime(t time.Time) string { return string(AppendTime(nil, t)) }

var (
	dateForms  = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006"}
	clockForms = []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04", ""}
	zoneForms  = []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " Z07", " UTC", " GMT", ""}
	yearLast   = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
)

// ParseTime reads RFC 3339, a date with or without a time of day, or Unix milliseconds.
// A time with no zone is in UTC.
func ParseTime(text string) (time.Time, error) {
	clean := strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(text, ", ", " ")), " "))
	if ms, err := strconv.ParseInt(clean, 10, 64); err == nil {
		return timeFromNumber(ms)
	}
	for _, date := range dateForms {
		for _, clock := range clockForms {
			for _, zone := range zoneForms {
				t, err := time.Parse(date+clock+zone, clean)
				if err != nil {
					continue
				}
				if ms := t.UnixMilli(); ms < 0 || ms > MaxUnixMs {
					return time.Time{}, fmt.Errorf("%.40q is outside the years 1970 to 9999", text)
				}
				return t.UTC(), nil
			}
		}
	}
	if yearLast.MatchString(clean) {
		return time.Time{}, fmt.Errorf("%.40q is ambiguous, as day and month change places between countries; write it as YYYY-MM-DD", text)
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time; write 2024-01-31, 2024-01-31T09:30:00Z or Unix milliseconds", text)
}

func timeFromNumber(ms int64) (time.Time, error) {
	// As milliseconds this is 1973; as seconds, the year 5138.
	const plausibleMs = 100_000_000_000
	switch {
	case ms < 0:
		return time.Time{}, fmt.Errorf("%d is before 1970", ms)
	case ms > 0 && ms < plausibleMs:
		return time.Time{}, fmt.Errorf("%d looks like seconds or a date; write Unix milliseconds (%d000) or YYYY-MM-DD", ms, ms)
	case ms > MaxUnixMs:
		return time.Time{}, fmt.Errorf("%d looks like microseconds or nanoseconds; write Unix milliseconds", ms)
	}
	return time.UnixMilli(ms).UTC(), nil
}
