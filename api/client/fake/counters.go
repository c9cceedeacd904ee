package fake

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// entry is a counter, or the last number of a sequence.
type entry struct {
	value     int64
	expiresMs int64 // 0 for never
}

func (s *state) isExpired(e entry) bool {
	return e.expiresMs != 0 && e.expiresMs <= s.now().UnixMilli()
}

func (s *state) expire(name string) {
	if s.isExpired(s.counters[name]) {
		delete(s.counters, name)
	}
}

func (s *state) incrBy(name string, n int64) ([]byte, error) {
	counter := s.counters[name]
	if n > 0 && counter.value > math.MaxInt64-n || n < 0 && counter.value < math.MinInt64-n {
		return nil, api.Refuse(api.BadRequest, "increment or decrement would overflow")
	}
	counter.value += n
	s.counters[name] = counter
	return resp.AppendInt(nil, counter.value), nil
}

func (s *state) get(name string) []byte {
	counter, exists := s.counters[name]
	if !exists {
		return resp.Version(2).AppendNull(nil)
	}
	return resp.AppendBulkInt(nil, counter.value)
}

func (s *state) set(name, digits string, expiresMs int64) ([]byte, error) {
	value, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return nil, err
	}
	s.counters[name] = entry{value, expiresMs}
	return ok(), nil
}

func (s *state) expireAt(name string, expiresMs int64) []byte {
	counter, exists := s.counters[name]
	if !exists {
		return resp.AppendInt(nil, 0)
	}
	if expiresMs <= s.now().UnixMilli() {
		delete(s.counters, name)
	} else {
		s.counters[name] = entry{counter.value, expiresMs}
	}
	return resp.AppendInt(nil, 1)
}

func (s *state) nextSeq(name string, count int64) (api.Run, error) {
	last := s.sequences[name].value
	switch {
	case count < 1 || count > api.MaxBatch:
		return api.Run{}, api.Refuse(api.BadRequest, "the count must be from 1 to %d", api.MaxBatch)
	case last > math.MaxInt64-count:
		return api.Run{}, api.Refuse(api.Exhausted, "the sequence has reached the largest 64-bit number")
	}
	s.sequences[name] = entry{value: last + count}
	return api.Run{First: api.ID(last + 1), Step: 1, Count: int(count)}, nil
}

func (s *state) seqFloor(name string, floor int64) ([]byte, error) {
	if floor < 0 {
		return nil, api.Refuse(api.BadRequest, "a sequence's floor cannot be negative")
	}
	s.sequences[name] = entry{value: max(floor, s.sequences[name].value)}
	return ok(), nil
}

// list answers with a single page.
func (s *state) list(entries map[string]entry, pattern string) []byte {
	var names []string
	for name, e := range entries {
		if !s.isExpired(e) && matches(pattern, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	out := resp.AppendBulk(resp.AppendArray(nil, 2), "0")
	out = resp.AppendArray(out, len(names))
	for _, name := range names {
		out = resp.AppendBulk(resp.AppendArray(out, 3), name)
		out = resp.AppendBulkInt(out, entries[name].value)
		out = resp.AppendInt(out, entries[name].expiresMs)
	}
	return out
}

// matches hides slashes from path.Match, as they mean nothing in a Redis glob.
func matches(pattern, name string) bool {
	hide := strings.NewReplacer("/", "\x00").Replace
	matched, _ := path.Match(hide(pattern), hide(name)) // a malformed pattern matches nothing
	return matched
}
