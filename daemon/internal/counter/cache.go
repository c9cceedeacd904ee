package counter

import (
	"sync"

	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

const (
	maxCacheBytes   = 48 << 20
	cacheEntryBytes = 300
)

// cache is the latest that this host knows of each counter. These are only guesses, which etcd checks.
type cache struct {
	mu       sync.Mutex
	era      string
	counters map[record.CounterKey]record.Counter
	bytes    int
}

func (c *cache) guess(keys []record.CounterKey) counters.Known {
	c.mu.Lock()
	defer c.mu.Unlock()
	guesses := make([]record.Counter, len(keys))
	for i, key := range keys {
		guesses[i] = c.counters[key]
		guesses[i].CounterKey = key
	}
	return counters.Known{Era: c.era, Counters: guesses}
}

// keep takes an update's results.
func (c *cache) keep(known counters.Known) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known.Era != c.era {
		c.era, c.counters, c.bytes = known.Era, map[record.CounterKey]record.Counter{}, 0
	}
	for _, counter := range known.Counters {
		if !counter.Exists {
			c.forget(counter.CounterKey)
			continue
		}
		counter.Writes, counter.Exact, counter.SetsExpiry, counter.Repair = 0, false, false, ""
		names := len(c.counters)
		if c.counters[counter.CounterKey] = counter; len(c.counters) > names {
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

func (c *cache) forget(key record.CounterKey) {
	if _, cached := c.counters[key]; cached {
		delete(c.counters, key)
		c.bytes -= cacheEntryBytes + len(key.Name)
	}
}
