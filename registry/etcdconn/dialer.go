package etcdconn

import (
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/stats"
)

// dialer makes connections to the members of an etcd.
type dialer struct {
	settings  External
	endpoints []string
	secure    *tls.Config // nil for http
	// pagesAt, if set, returns where the member with a URL serves its pages.
	pagesAt func(url string) string
}

// gRPC's own backoff grows to two minutes, which would prolong every outage by that much.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 5 * time.Second,
}

// Pings only replace a dead connection. They are patient, since a member that is
// busy with logins answers late, and a login would be lost with its connection.
var pings = keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}

// windowBytes is fixed, since gRPC would otherwise size it with a ping after nearly every answer.
const windowBytes = 4 << 20

// dial connects on first use.
func (d *dialer) dial(url string, changes stats.Handler) (*grpc.ClientConn, error) {
	security := insecure.NewCredentials()
	if d.secure != nil {
		security = credentials.NewTLS(d.secure)
	}
	_, address, _ := strings.Cut(url, "://")
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithConnectParams(reconnect),
		grpc.WithKeepaliveParams(pings), grpc.WithIdleTimeout(0), grpc.WithStatsHandler(changes),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
}

// get fetches one of the pages that a member serves without a login. The caller closes the body.
func (d *dialer) get(ctx context.Context, url, page string) (*http.Response, error) {
	if d.pagesAt != nil {
		url = d.pagesAt(url)
	}
	url += page
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	// A bare transport follows no redirect and uses no proxy, so the answer is the member's.
	response, err := (&http.Transport{TLSClientConfig: d.secure, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err == nil && response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s answers %s", url, response.Status)
	}
	return response, err
}
