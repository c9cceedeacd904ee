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
	lost map[registry.CounterKey]registry.Counter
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

// keep takes an update's results, and the operations with which it put back what was lost.
// It returns false if their era has ended: the host may have told the freeze that it knows no more.
func (c *cache) keep(known registry.Known, putBack []Op) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known.Era != c.era {
		return false
	}
	for i := range putBack {
		delete(c.lost, putBack[i].Key)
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
	return true
}

func (c *cache) forget(key registry.CounterKey) {
	if _, cached := c.counters[key]; cached {
		delete(c.counters, key)
		c.bytes -= cacheEntryBytes + len(key.Name)
	}
}

// enter asks for the era under the lock, so the cache never goes back to an old one.
func (c *cache) enter(currentEra func() string) {
	era := currentEra()
	if era == c.era {
		return
	}
	for key, counter := range c.counters {
		if earlier, waiting := c.lost[key]; counter.Unreadable || waiting && earlier.Value > counter.Value {
			delete(c.counters, key)
		}
	}
	if len(c.lost) == 0 {
		c.lost = c.counters
	} else {
		maps.Copy(c.lost, c.counters)
	}
	c.era, c.counters, c.bytes = era, map[registry.CounterKey]registry.Counter{}, 0
}

// toPutBack returns the operations that raise those of a batch's counters that have yet to be put back.
func (c *cache) toPutBack(keys []registry.CounterKey, currentEra func() string) (raises []Op) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(currentEra)
	for at, key := range keys {
		if known, lost := c.lost[key]; lost {
			raise := RaiseTo(known)
			raise.at = at
			raises = append(raises, raise)
		}
	}
	return raises
}

// lostNames lists what was known before the current era, and has yet to be put back.
func (c *cache) lostNames(currentEra func() string) []registry.CounterKey {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(currentEra)
	return slices.Collect(maps.Keys(c.lost))
}
