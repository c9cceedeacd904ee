package etcdconn

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"
)

// MemberClock is one reading of a member's clock.
type MemberClock struct {
	URL string
	// Date is the member's time, rounded down to a second, at some moment from Sent to Received.
	Date time.Time
	// Sent and Received are from time.Now. Connecting comes before Sent.
	Sent, Received time.Time
}

// MemberClocks implements Maintenance.
func (c *Conn) MemberClocks(ctx context.Context) ([]MemberClock, error) {
	members := c.members.Load()
	if members == nil {
		return nil, nil
	}
	dialer := members.dialer
	clocks := make([]MemberClock, len(dialer.endpoints))
	var readers sync.WaitGroup
	for n, url := range dialer.endpoints {
		readers.Go(func() { clocks[n] = dialer.readClock(ctx, url) })
	}
	readers.Wait()
	clocks = slices.DeleteFunc(clocks, func(clock MemberClock) bool { return clock.Date.IsZero() })
	if len(clocks) == 0 {
		return nil, ctx.Err()
	}
	return clocks, nil
}

// readClock leaves Date zero if it gets no reading.
func (d *dialer) readClock(ctx context.Context, url string) MemberClock {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	clock := MemberClock{URL: url}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { clock.Sent = time.Now() }})
	response, err := d.get(ctx, url, "/version")
	if err != nil {
		return MemberClock{}
	}
	defer response.Body.Close()
	clock.Received = time.Now()
	clock.Date, _ = http.ParseTime(response.Header.Get("Date")) // zero if it is missing
	return clock
}
