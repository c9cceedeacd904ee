package record

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"snowflaked/api"
)

// Ranges is a set of numbers, sorted and without overlap. Empty means any.
type Ranges []Range

// Range is the numbers from Low to High.
type Range struct{ Low, High int }

var rangeSyntax = regexp.MustCompile(`^\s*(\d{1,10})\s*(?:[-–]\s*(\d{1,10})\s*)?$`)

// ParseRanges reads a number or a list such as "8-15,20". Nothing, or "any", is every number.
func ParseRanges(text string) (Ranges, error) {
	if text = strings.TrimSpace(text); text == "" || strings.EqualFold(text, "any") {
		return nil, nil
	}
	var given Ranges
	for item := range strings.SplitSeq(strings.TrimSuffix(text, ","), ",") {
		match := rangeSyntax.FindStringSubmatch(item)
		if match == nil {
			return nil, fmt.Errorf("%.40q is not a number or a range; write 7 or 8-15,20", item)
		}
		low, _ := strconv.Atoi(match[1])
		high, err := strconv.Atoi(match[2])
		if err != nil {
			high = low
		}
		if high < low {
			return nil, fmt.Errorf("the range %d-%d runs backwards", low, high)
		}
		given = append(given, Range{low, high})
	}
	slices.SortFunc(given, func(a, b Range) int { return a.Low - b.Low })
	merged := given[:1]
	for _, next := range given[1:] {
		if last := &merged[len(merged)-1]; next.Low <= last.High+1 {
			last.High = max(last.High, next.High)
		} else {
			merged = append(merged, next)
		}
	}
	return merged, nil
}

func (r Ranges) String() string {
	items := make([]string, len(r))
	for i, span := range r {
		if items[i] = strconv.Itoa(span.Low); span.High > span.Low {
			items[i] += "-" + strconv.Itoa(span.High)
		}
	}
	return strings.Join(items, ",")
}

func (r Ranges) count() (n int) {
	for _, span := range r {
		n += span.High - span.Low + 1
	}
	return n
}

func (r Ranges) at(index int) int {
	for _, span := range r {
		if index <= span.High-span.Low {
			return span.Low + index
		}
		index -= span.High - span.Low + 1
	}
	panic("index is outside the ranges")
}

func (r Ranges) has(n int) bool {
	return slices.ContainsFunc(r, func(span Range) bool { return span.Low <= n && n <= span.High })
}

func (r Ranges) within(flag string, count int, layout api.Layout) (Ranges, error) {
	if len(r) == 0 {
		return Ranges{{0, count - 1}}, nil
	}
	if r[len(r)-1].High >= count {
		return nil, fmt.Errorf("--%s %s is outside %s, the %[1]s numbers of layout %[4]s", flag, r, Ranges{{0, count - 1}}, layout)
	}
	return r, nil
}

// Pool is every pairing of some datacenter numbers with some worker numbers.
type Pool struct{ datacenters, workers Ranges }

// NewPool checks the ranges against a layout.
func NewPool(layout api.Layout, datacenters, workers Ranges) (pool Pool, err error) {
	if pool.datacenters, err = datacenters.within("datacenter", layout.Datacenters(), layout); err != nil {
		return Pool{}, err
	}
	pool.workers, err = workers.within("worker", layout.Workers(), layout)
	return pool, err
}

// Size is the number of slots.
func (p Pool) Size() int { return p.datacenters.count() * p.workers.count() }

// At returns a slot by its index, from 0 to Size-1.
func (p Pool) At(index int) api.Slot {
	workers := p.workers.count()
	return api.Slot{Datacenter: p.datacenters.at(index / workers), Worker: p.workers.at(index % workers)}
}

// Has reports whether the slot is in the pool.
func (p Pool) Has(slot api.Slot) bool {
	return p.datacenters.has(slot.Datacenter) && p.workers.has(slot.Worker)
}

func (p Pool) String() string {
	return fmt.Sprintf("datacenter %s, worker %s", p.datacenters, p.workers)
}
