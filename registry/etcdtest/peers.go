package etcdtest

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"time"
)

// peerNetwork relays the members' requests to each other, so that one can be cut off.
// Members are known by the peer URLs that they advertise, which are those of their relays.
type peerNetwork struct {
	mu       sync.Mutex
	isolated map[string]bool
	open     map[*peerRequest]bool
}

type peerRequest struct {
	from, to string
	cancel   context.CancelFunc
}

// relayTo starts a relay that ends with the test, and returns its URL.
func (n *peerNetwork) relayTo(t testing.TB, member url.URL) url.URL {
	if n.open == nil {
		n.isolated, n.open = map[string]bool{}, map[*peerRequest]bool{}
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(&member) }, FlushInterval: -1,
		Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(t.Context(), cancel)()
		request := &peerRequest{from: r.Header.Get("X-PeerURLs"), to: "http://" + r.Host, cancel: cancel}
		n.change(func() { n.open[request] = true })
		defer n.change(func() { delete(n.open, request) })
		proxy.ServeHTTP(w, r.WithContext(ctx))
	}))
	t.Cleanup(relay.Close)
	return url.URL{Scheme: "http", Host: relay.Listener.Addr().String()}
}

func (n *peerNetwork) setIsolated(member string, isolated bool) {
	n.change(func() { n.isolated[member] = isolated })
	// A cancelled stream can still carry a message, so the member is cut off only once they have ended.
	for deadline := time.Now().Add(time.Second); isolated && n.relaysFor(member) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (n *peerNetwork) relaysFor(member string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for request := range n.open {
		if request.from == member || request.to == member {
			return true
		}
	}
	return false
}

// change makes a change, and then ends every request to or from an isolated member.
func (n *peerNetwork) change(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	for request := range n.open {
		if n.isolated[request.from] || n.isolated[request.to] {
			request.cancel()
		}
	}
}
