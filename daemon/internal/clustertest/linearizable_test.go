package clustertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

// history records commands by key. Each fault gets a key of its own, because the
// checker's work doubles with every uncertain command.
type history struct {
	t     *testing.T
	start time.Time
	// strict, if set, fails the test for any refusal.
	strict                    *daemontest.Stalls
	fault, refused, uncertain atomic.Int64
	committed                 atomic.Int64    // transactions
	answered                  []*atomic.Int64 // by connection
	stops                     []func()

	mu    sync.Mutex
	byKey map[string][]porcupine.Operation
}

func newHistory(t *testing.T) *history {
	return &history{t: t, start: time.Now(), byKey: map[string][]porcupine.Operation{}}
}

func (h *history) key() string { return fmt.Sprint("fault", h.fault.Load()) }

// playOn keeps three connections to a daemon busy.
func (h *history) playOn(socket string) {
	probe := daemontest.Dial(h.t, socket)
	daemontest.Eventually(h.t, "the first comparison of clocks", func() error { return probe.Do("SETEX", "probe", "1000", "1").Err() })
	for range 3 {
		conn, answered := daemontest.Dial(h.t, socket), new(atomic.Int64)
		h.answered = append(h.answered, answered)
		h.stops = append(h.stops, repeat(h.t, 20*time.Millisecond, func() {
			if h.play(conn, randomCommand(h.key())) {
				answered.Add(1)
			}
		}))
	}
}

func (h *history) play(conn *daemontest.Conn, c command) (answered bool) {
	if rand.IntN(8) > 0 {
		return h.record(conn, c, c.words()) != ""
	}
	sentAt := time.Now()
	if _, err := exchange(conn, []string{"UNWATCH"}, []string{"WATCH", c.key}); err != nil {
		h.noteRefusal(sentAt, "WATCH", err)
		return false
	}
	if c.watched = h.record(conn, command{verb: "GET", key: c.key}, []string{"GET", c.key}); c.watched == "" {
		return false
	}
	return h.record(conn, c, []string{"MULTI"}, c.words(), []string{"EXEC"}) != ""
}

// exchange returns the last reply, or the only item in it.
func exchange(conn *daemontest.Conn, requests ...[]string) (reply resp.Reply, err error) {
	var out []byte
	for _, words := range requests {
		out = resp.AppendRequest(out, words...)
	}
	_, err = conn.Write(out)
	for range requests {
		if err == nil {
			reply, err = resp.ReadReply(conn.In)
		}
	}
	if len(reply.Items) == 1 {
		reply = reply.Items[0]
	}
	return reply, errors.Join(err, reply.Err())
}

// record sends the requests that make up a command, and returns its reply, or "" if it was refused.
func (h *history) record(conn *daemontest.Conn, c command, requests ...[]string) string {
	sentAt := time.Now()
	reply, err := exchange(conn, requests...)
	op := porcupine.Operation{Call: int64(sentAt.Sub(h.start)), Return: int64(time.Since(h.start))}
	switch {
	case err == nil && reply.Kind == '*': // the watch failed
		return "nil"
	case err == nil:
		if c.verb == "TTL" && reply.Int > 0 {
			reply.Int = (reply.Int + daySeconds/2) / daySeconds * daySeconds
		}
		if c.reply = daemontest.Show(reply); c.watched != "" {
			h.committed.Add(1)
		}
	case strings.Contains(err.Error(), "would overflow"):
		c.reply = overflowed
	case errors.Is(err, api.Uncertain): // it may take effect at any later time, and "after all else" stands for never
		h.noteRefusal(sentAt, c.verb, err)
		h.uncertain.Add(1)
		op.Return = math.MaxInt64
	default: // left out, so any effect that it had fails the check
		h.noteRefusal(sentAt, c.verb, err)
		return ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	op.Input = c
	h.byKey[c.key] = append(h.byKey[c.key], op)
	return c.reply
}

func (h *history) noteRefusal(sentAt time.Time, verb string, err error) {
	h.refused.Add(1)
	if !errors.Is(err, api.Uncertain) && !errors.Is(err, api.Unavailable) {
		h.t.Errorf("%s: %v", verb, err)
	} else if h.strict != nil {
		h.strict.Failed(sentAt, fmt.Sprint(verb, " during ", h.key()), err)
	}
}

func (h *history) awaitAnswers() {
	h.t.Helper()
	var least []int64
	for _, answered := range h.answered {
		least = append(least, answered.Load()+5)
	}
	for n, answered := range h.answered {
		awaitCount(h.t, "answers on every connection", answered, least[n])
	}
}

// nextSharedKey moves on to a new key, and waits until the hosts' races have made it a shared counter.
func (h *history) nextSharedKey(etcd *site) {
	h.t.Helper()
	h.fault.Add(1)
	daemontest.Eventually(h.t, "a shared counter", func() error {
		return mentions(fmt.Sprint(etcd.do(clientv3.OpGet(prefix+"counters/"+h.key())).Get().Kvs), "base")
	})
}

// suffer applies a fault until commands are refused, and then mends it.
func (h *history) suffer(fault, mend func()) {
	h.t.Helper()
	h.awaitAnswers()
	fault()
	awaitCount(h.t, "the fault to be felt", &h.refused, h.refused.Load()+3)
	mend()
	h.awaitAnswers()
}

func (h *history) verify() {
	h.t.Helper()
	// One connection plays alone, as on a slow machine no watch may have outlasted the others.
	for _, stop := range h.stops[1:] {
		stop()
	}
	awaitCount(h.t, "a transaction that commits", &h.committed, 1)
	h.stops[0]()
	count := 0
	for _, key := range slices.Sorted(maps.Keys(h.byKey)) {
		count += len(h.byKey[key])
		if verdict, found := porcupine.CheckOperationsVerbose(registerModel, h.byKey[key], 2*time.Minute); verdict != porcupine.Ok {
			h.t.Errorf("the history of %s is %s:\n%s", key, verdict, aroundTheViolation(h.byKey[key], found))
		}
	}
	h.t.Logf("checked %d commands, %d of them transactions and %d uncertain; %d were refused", count, h.committed.Load(), h.uncertain.Load(), h.refused.Load())
}

// aroundTheViolation shows the end of the longest order that holds, and the first commands that do not fit it.
func aroundTheViolation(ops []porcupine.Operation, found porcupine.LinearizationInfo) string {
	const shown = 15
	var longest, left []int
	for _, order := range found.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	for i := range ops {
		if !slices.Contains(longest, i) {
			left = append(left, i)
		}
	}
	var text strings.Builder
	list := func(label string, indexes []int) {
		for _, i := range indexes {
			fmt.Fprintf(&text, "%s %+v from %s to %s\n", label, ops[i].Input, time.Duration(ops[i].Call), time.Duration(ops[i].Return))
		}
	}
	list("fits", longest[max(len(longest)-shown, 0):])
	list("left", left[:min(len(left), shown)])
	return text.String()
}

func TestCountersAreLinearizableAcrossHostsThroughEtcdFaults(t *testing.T) {
	t.Parallel()
	etcd, record := settledSite(t, 3), newHistory(t)
	var links []*etcdtest.Link
	for n, member := range etcd.Members {
		links = append(links, member.Link())
		record.playOn(daemontest.New(t, links[n].URL()).Start().Socket())
	}
	faults := []func(){
		links[0].CutReplies,
		links[1].Cut,
		func() { etcd.Leader().Stop() },
		func() { etcd.Members[0].Stop(); etcd.Members[2].Stop() },
		func() { links[2].CutReplies(); links[0].Cut() },
	}
	// A fault may find no write under way, so it can take more of them to catch some.
	for n := 0; n < len(faults) || record.uncertain.Load() < 3; n++ {
		if n == 10*len(faults) {
			t.Fatal("the faults leave no writes uncertain")
		}
		record.nextSharedKey(etcd)
		record.suffer(faults[n%len(faults)], func() {
			for _, link := range links {
				link.Heal()
			}
			etcd.Start()
		})
	}
	record.verify()
}

// awaitCaughtUp waits until a member takes part again, so that the next fault is the only one.
func (s *site) awaitCaughtUp(member *etcdtest.Member) {
	s.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{member.URL()}, Logger: zap.NewNop()})
	check(s.t, err)
	defer client.Close()
	s.must("a read from the mended member", func(ctx context.Context) error {
		_, err := pb.NewKVClient(client.ActiveConnection()).Range(ctx, &pb.RangeRequest{Key: []byte("/")})
		return err
	})
}

// It runs alone, so that the other tests' daemons do not starve these.
func TestNoCommandFailsAndCountersStayLinearizableWhateverOneMemberDoes(t *testing.T) {
	// Elections are short, so that even a split vote fits into a command's patience.
	etcd := siteOn(t, etcdtest.Start(t, 3, func(config *embed.Config) { config.UnsafeNoFsync, config.TickMs, config.ElectionMs = true, 50, 500 })).settle()
	etcd.AddLearner()
	record := newHistory(t)
	record.strict = daemontest.WatchStalls(t)
	for _, host := range etcd.startHosts(3) {
		record.playOn(host.Socket())
	}
	for _, fault := range []func(*etcdtest.Member){(*etcdtest.Member).Stop, (*etcdtest.Member).Hang, (*etcdtest.Member).Isolate} {
		for _, choose := range []func() *etcdtest.Member{etcd.Leader, etcd.Follower} {
			record.nextSharedKey(etcd)
			member := choose()
			fault(member)
			record.awaitAnswers()
			record.awaitAnswers()
			member.Heal()
			etcd.Start()
			etcd.awaitCaughtUp(member)
			record.awaitAnswers()
		}
	}
	record.verify()
}

// startReleased runs the released daemon until the test ends, and returns its socket.
func startReleased(t *testing.T, binary, etcdURL string) (socket string) {
	t.Helper()
	dir, log := daemontest.ShortTempDir(t), &daemontest.Log{}
	socket = filepath.Join(dir, "ids.sock")
	daemon := exec.CommandContext(t.Context(), binary, "serve", "--etcd", etcdURL, "--state-dir", filepath.Join(dir, "state"), "--socket", socket,
		"--memory-dir", dir, "--host-name", "released")
	daemon.Stderr = log
	check(t, daemon.Start())
	t.Cleanup(func() {
		if _ = daemon.Wait(); t.Failed() {
			t.Logf("log of the released daemon:\n%s", log)
		}
	})
	daemontest.Eventually(t, "the released daemon's socket", func() error {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	conn := daemontest.Dial(t, socket)
	daemontest.Eventually(t, "the released daemon's first ID", func() error { return conn.Do("NEXTID").Err() })
	return socket
}

func TestCountersAreLinearizableAcrossReleasedAndNewDaemons(t *testing.T) {
	t.Parallel()
	released := daemontest.ReleasedBinary(t)
	etcd, record := settledSite(t, 1), newHistory(t)
	oldLink, newLink := etcd.Members[0].Link(), etcd.Members[0].Link()
	record.playOn(startReleased(t, released, oldLink.URL()))
	for _, url := range []string{newLink.URL(), etcd.URLs()[0]} {
		record.playOn(daemontest.New(t, url).Start().Socket())
	}
	for _, fault := range []func(){oldLink.CutReplies, newLink.CutReplies} {
		record.fault.Add(1)
		record.suffer(fault, func() { oldLink.Heal(); newLink.Heal() })
	}
	record.verify()
}
