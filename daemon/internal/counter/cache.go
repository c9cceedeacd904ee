package counter

import "snowflaked/registry"

const (
	maxCacheBytes   = 32 << 20
	cacheEntryBytes = 200
)

// cache holds guesses only. etcd checks each one, so a stale entry costs a round trip and no more.
type cache struct {
	counters map[registry.CounterKey]registry.Counter
	bytes    int
}

func (c *cache) guess(keys []registry.CounterKey) []registry.Counter {
	guesses := make([]registry.Counter, len(keys))
	for i, key := range keys {
		guesses[i] = c.counters[key]
		guesses[i].CounterKey = key
	}
	return guesses
}

func (c *cache) keep(counters []registry.Counter) {
	if c.counters == nil {
		c.counters = map[registry.CounterKey]registry.Counter{}
	}
	for _, counter := range counters {
		c.forget(counter.CounterKey)
		if counter.Exists {
			counter.Writes = 0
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
