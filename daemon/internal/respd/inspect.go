package respd

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// What Redis's tools ask in order to look around.

// keyspace counts the counters, which takes a read of them all.
type keyspace struct {
	mu         sync.Mutex
	last       keyCount
	validUntil time.Time
}

type keyCount struct{ keys, expiring int64 }

// countReuse keeps monitors from spending over a twentieth of the time on counts of several pages.
const countReuse = 20

func (k *keyspace) count(ctx context.Context, core *core.Core) (count keyCount, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	began := time.Now()
	if began.Before(k.validUntil) {
		return k.last, nil
	}
	for at := (registry.Cursor{}); !at.Done; {
		var page []record.Counter
		if page, at, err = core.Counters.List(ctx, record.Counters, "*", at); err != nil {
			return count, err
		}
		for _, found := range page {
			if found.ExpiresMs == 0 {
				count.keys++
			} else if found.ExpiresMs > began.UnixMilli() {
				count.keys, count.expiring = count.keys+1, count.expiring+1
			}
		}
	}
	if count.keys > registry.PageKeys {
		k.last, k.validUntil = count, time.Now().Add(countReuse*time.Since(began))
	}
	return count, nil
}

// countKeys answers with what reply makes of the count.
func (c *conn) countKeys(reply func(keyCount, error) ([]byte, error)) {
	s := c.server
	c.call(func(ctx context.Context) ([]byte, error) {
		var count keyCount
		err := s.core.Listing(ctx, func() (err error) {
			count, err = s.keyspace.count(ctx, s.core)
			return err
		})
		return reply(count, err)
	})
}

func dbSize(c *conn, _ [][]byte, _ int) {
	c.countKeys(func(count keyCount, err error) ([]byte, error) { return resp.AppendInt(nil, count.keys), err })
}

func listClients(c *conn, args [][]byte, _ int) {
	if len(args) > 2 {
		c.refuse(api.Refuse(api.BadRequest, "CLIENT LIST takes no filter here"))
		return
	}
	var text []byte
	now := c.server.now()
	for _, other := range c.server.clients() {
		address, flags := "unix:0", "U"
		if other.address.IsValid() {
			address, flags = other.address.String(), "N"
		}
		// Escaped, so that no name can pass for another field or line.
		text = fmt.Appendf(text, "id=%d addr=%s fd=%d name=%s age=%d idle=%d flags=%s db=0 user=%s resp=%d\n",
			other.id, address, other.fd, url.PathEscape(other.name), (now-other.connectedAt)/time.Second, (now-other.lastTurn)/time.Second,
			flags, url.PathEscape(other.user.Name()), other.version)
	}
	c.server.out = resp.AppendBulk(c.server.out, text)
}
