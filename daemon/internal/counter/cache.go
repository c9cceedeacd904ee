package counter

import (
	"maps"
	"slices"
	"sync"

	"snowflaked/registry"
)

const (
	maxCacheBytes   = 48 << 20
	cacheEntryBytes = 300
)

// cache is the latest that this host knows of each counter. While etcd keeps its history these are
// only guesses, which etcd checks. When it loses history they are what the host puts back.
type cache struct {
	mu       sync.Mutex
	era      string
	counters map[registry.CounterKey]registry.Counter
	bytes    int
	// lost is from earlier eras, and has yet to be put back.
	lost []registry.Counter
}

func (c *cache) guess(keys []registry.CounterKey) registry.Known {
	c.mu.Lock()
	defer c.mu.Unlock()
	guesses := make([]registry.Counter, len(keys))
	for i, key := range keys {
		guesses[i] = c.counters[key]
		guesses[i].CounterKey = key
	}
	return registry.Known{Era: c.era, Counters: guesses}
}

// keep takes an update's results. currentEra is asked for under the lock, so the cache never goes back to an old one.
func (c *cache) keep(known registry.Known, currentEra func() string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known.Era != c.era {
		c.enter(currentEra())
	}
	if known.Era != c.era {
		c.lost = append(c.lost, known.Counters...)
		return
	}
	for _, counter := range known.Counters {
		c.forget(counter.CounterKey)
		if counter.Exists {
			counter.Writes, counter.Exact, counter.SetsExpiry = 0, false, false
			c.counters[counter.CounterKey] = counter
			c.bytes += cacheEntryBytes + len(counter.Name)
		}
	}
	for c.bytes > maxCacheBytes {
		for key := range c.counters { // starts at a random entry
			c.forget(key)
			break
		}
	}
}

func (c *cache) forget(key registry.CounterKey) {
	if _, cached := c.counters[key]; cached {
		delete(c.counters, key)
		c.bytes -= cacheEntryBytes + len(key.Name)
	}
}

func (c *cache) enter(era string) {
	if era != c.era {
		c.lost = slices.AppendSeq(c.lost, maps.Values(c.counters))
		c.era, c.counters, c.bytes = era, map[registry.CounterKey]registry.Counter{}, 0
	}
}

// takeLost returns what was known before the current era, once.
func (c *cache) takeLost(currentEra func() string) []registry.Counter {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(currentEra())
	lost := c.lost
	c.lost = nil
	return slices.DeleteFunc(lost, func(counter registry.Counter) bool { return !counter.Exists || counter.Unreadable })
}

func (c *cache) returnLost(lost []registry.Counter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = append(c.lost, lost...)
}
