package etcdtest

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

// Link is a loopback relay to a member that can be slowed or cut.
// While it is cut it holds bytes back, and delivers them late once it is healed.
type Link struct {
	listener net.Listener
	scheme   string
	target   string

	mu                sync.Mutex
	changed           *sync.Cond
	requests, replies bool // whether each direction is cut
	delay             time.Duration
	planned           *plannedCut
}

// plannedCut waits for a request that contains the text.
type plannedCut struct {
	text     string
	requests bool // whether requests are cut as well as replies
}

// Link starts a relay to the member, which ends with the test.
func (m *Member) Link() *Link {
	return newLink(m.t, m.Config.ListenClientUrls[0].Scheme, m.Config.ListenClientUrls[0].Host)
}

// LinkTo starts a relay to a plain URL, such as a proxy's.
func LinkTo(t testing.TB, url string) *Link {
	t.Helper()
	return newLink(t, "http", strings.TrimPrefix(url, "http://"))
}

func newLink(t testing.TB, scheme, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{listener: listener, scheme: scheme, target: target}
	l.changed = sync.NewCond(&l.mu)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		l.Heal()
	})
	go l.accept(ctx)
	return l
}

// URL is where clients connect.
func (l *Link) URL() string { return l.scheme + "://" + l.listener.Addr().String() }

// Cut stops both directions.
func (l *Link) Cut() { l.set(true, true) }

// CutReplies lets requests through and holds their replies back.
func (l *Link) CutReplies() { l.set(false, true) }

// CutAt stops both directions at the first request that contains the text, and holds that request back.
// A daemon may read before it writes, so only this makes sure that the cut hits a write.
func (l *Link) CutAt(text string) { l.plan(plannedCut{text: text, requests: true}) }

// CutRepliesAt is like CutAt, but lets the requests through.
func (l *Link) CutRepliesAt(text string) { l.plan(plannedCut{text: text}) }

// Heal opens both directions.
func (l *Link) Heal() { l.set(false, false) }

// SetRoundTrip delays each direction by half of d.
func (l *Link) SetRoundTrip(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = d / 2
}

func (l *Link) set(requests, replies bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests, l.replies, l.planned = requests, replies, nil
	l.changed.Broadcast()
}

func (l *Link) plan(cut plannedCut) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.planned = &cut
}

func (l *Link) accept(ctx context.Context) {
	for {
		near, err := l.listener.Accept()
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { _ = near.Close() })
		go l.relay(ctx, near)
	}
}

const packetBytes = 32 << 10

type packet struct {
	data   []byte
	readAt time.Time
}

// relay connects to the member only once the first bytes may pass. A silent connection keeps etcd from closing.
func (l *Link) relay(ctx context.Context, near net.Conn) {
	defer near.Close()
	first := make([]byte, packetBytes)
	n, err := near.Read(first)
	if err != nil {
		return
	}
	l.hold(packet{first[:n], time.Now()}, &l.requests)
	far, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = far.Close() })
	_, _ = far.Write(first[:n]) // a closed end shows in the pump
	go l.pump(near, far, &l.requests)
	l.pump(far, near, &l.replies)
}

func (l *Link) pump(from, to net.Conn, cut *bool) {
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		buffer := make([]byte, packetBytes)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{bytes.Clone(buffer[:n]), time.Now()}
		}
	}()
	defer to.Close()
	for next := range packets {
		l.hold(next, cut)
		_, _ = to.Write(next.data) // a closed end shows in the other pump
	}
}

// hold returns when a packet may pass.
func (l *Link) hold(next packet, cut *bool) {
	l.mu.Lock()
	if l.planned != nil && cut == &l.requests && bytes.Contains(next.data, []byte(l.planned.text)) {
		l.requests, l.replies, l.planned = l.planned.requests, true, nil
	}
	for *cut {
		l.changed.Wait()
	}
	delay := l.delay
	l.mu.Unlock()
	time.Sleep(time.Until(next.readAt.Add(delay)))
}
