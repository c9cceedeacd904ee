package daemon_test

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/record"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func layoutOf(t testing.TB, name string) api.Layout {
	t.Helper()
	layout, err := api.ParseLayout(name, "", "")
	must(t, err)
	return layout
}

func redisClient(t testing.TB, socket string, protocol int) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, Protocol: protocol, ClientName: "test", ReadTimeout: time.Minute, PoolSize: 64})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// idsIn spells out a reply to NEXTID or NEXTRUNS.
func idsIn(t testing.TB, reply resp.Reply) (ids []api.ID) {
	t.Helper()
	switch {
	case reply.Kind == '$':
		id, err := api.ParseID(reply.Text)
		must(t, err)
		return []api.ID{id}
	case reply.Kind != '*':
		t.Fatalf("got %s", daemontest.Show(reply))
	case len(reply.Items) == 3 && reply.Items[1].Kind == ':':
		return api.Run{First: idsIn(t, reply.Items[0])[0], Step: reply.Items[1].Int, Count: int(reply.Items[2].Int)}.AppendTo(nil)
	}
	for _, item := range reply.Items {
		ids = append(ids, idsIn(t, item)...)
	}
	return ids
}

func checkAscending(t testing.TB, ids []api.ID, count int) {
	t.Helper()
	if len(ids) != count || !slices.IsSorted(ids) || len(slices.Compact(slices.Clone(ids))) != count {
		t.Fatalf("got %d IDs, want %d in strictly increasing order", len(ids), count)
	}
}

// converse sends each request and compares the start of its reply.
func converse(t *testing.T, conn *daemontest.Conn, script string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		request, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		conn.Send(request + "\n")
		got := daemontest.Show(conn.Reply())
		if start, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, start)) {
			t.Errorf("%.80s: got %.200s, want %s", request, got, want)
		}
	}
}

func TestEveryLayoutIssuesAscendingIDsWithTheRealTime(t *testing.T) {
	t.Parallel()
	for _, name := range api.LayoutNames() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, layout := daemontest.New(t), layoutOf(t, name)
			host.Config.Layout, host.Config.Workers = layout, record.Ranges{{Low: 7, High: 7}}
			conn, before := host.Start().Dial(), time.Now()
			conn.Send("nextid\r\n\n*1\r\n$6\r\nNEXTID\r\n*1\r\n$6\r\nNEXTID\r\nNEXTID 5000\nNextRuns 5000\nNEXTID 1\n")
			var ids []api.ID
			for range 6 {
				ids = append(ids, idsIn(t, conn.Reply())...)
			}
			checkAscending(t, ids, 10_004)
			for _, id := range ids {
				parts, err := layout.Decode(id)
				if err != nil || parts.Worker != 7 || !parts.Time().After(before.Add(-layout.Tick())) || parts.Time().After(time.Now()) {
					t.Fatalf("%+v, %v; asked at %s", parts, err, before)
				}
			}
		})
	}
}

func TestALongPipelineInOddPiecesKeepsItsOrder(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t)
	host.Config.Slots = 4
	conn := host.Start().Dial()
	const rounds = 300
	round := strings.Repeat(string(resp.AppendRequest(nil, "NEXTID")), 40) + "INCR a\nINCR a\nNEXTSEQ s\nNOPE\nNEXTID 700\nPING\n"
	go func() {
		for piece := range slices.Chunk([]byte(strings.Repeat(round, rounds)), 1237) {
			_, _ = conn.Write(piece) // a failure shows as missing replies
		}
		_ = conn.CloseWrite()
	}()
	var ids []api.ID
	for n := range int64(rounds) {
		for range 40 {
			ids = append(ids, idsIn(t, conn.Reply())...)
		}
		if first, second, number, unknown := conn.Reply(), conn.Reply(), conn.Reply(), conn.Reply(); first.Int != 2*n+1 || second.Int != 2*n+2 || number.Int != n+1 || unknown.Kind != '-' {
			t.Fatalf("round %d: %v %v %v %v", n, first, second, number, unknown)
		}
		if ids = append(ids, idsIn(t, conn.Reply())...); conn.Reply().Text != "PONG" {
			t.Fatalf("round %d lost its place", n)
		}
	}
	checkAscending(t, ids, rounds*740)
	if _, err := conn.In.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("after the last reply: %v", err)
	}
}

func TestAPipelineWrittenBeforeAnyReadIsAnsweredOrCutOff(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	conn := host.Dial()
	conn.Send(strings.Repeat(string(resp.AppendRequest(nil, "NEXTID")), 200_000))
	var ids []api.ID
	for range 200_000 {
		ids = append(ids, idsIn(t, conn.Reply())...)
	}
	checkAscending(t, ids, 200_000)
	must(t, conn.SetWriteDeadline(time.Now().Add(time.Minute)))
	if _, err := conn.Write([]byte(strings.Repeat("PING\n", 4<<20))); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("20 MiB of unread requests: %v", err)
	}
}

func TestConnectTimeCommandsAndMistakes(t *testing.T) {
	t.Parallel()
	conn := daemontest.New(t).Start().Dial()
	converse(t, conn, `
		PING => +PONG
		ECHO "a\r\n+OK" => "a\r\n+OK"
		SELECT 0 => +OK
		SELECT 1 => -ERR DB index is out of range...
		AUTH secret => -ERR AUTH is not used here...
		HELLO 4 => -NOPROTO...
		HELLO 2 SETNAME me => ["server" "snowflaked" "version" "7.0.0" "mode" "standalone" "role" "master" "proto" :2 "id" :...
		CLIENT GETNAME => "me"
		CLIENT SETINFO lib-name x => +OK
		CLIENT TRACKING on => -ERR unknown subcommand...
		EVAL "return 1" 0 => -ERR snowflaked runs no scripts, so "EVAL" is refused; use MULTI...
		COMMAND DOCS => []
		CONFIG GET save nothing => ["save" ""]
		INFO server => "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nloading:0...
		DECODE 1050118621198921728 => ["id" "1050118621198921728" "time" "2018-10-10T20:19:24.211Z" "unix_ms" :1539202764211 "datacenter" :10 "worker" :27 "sequence" :0]
		DECODE 1.05E+18 => -ERR "1.05E+18" is a floating-point number...
		NEXTID 0 => -ERR the count must be a whole number from 1 to 100000...
		NEXTID 100001 => -ERR the count must be...
		NEXTRUNS ten => -ERR the count must be...
		NEXTID 1 2 => -ERR wrong number of arguments for 'nextid' command
		"NO\r\n+OK" => -ERR unknown command "NO\r\n+OK"...
		RESET => +RESET
		QUIT => +OK`)
	if _, err := conn.In.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("after QUIT: %v", err)
	}
}

func TestGoRedisWorksInBothProtocols(t *testing.T) {
	t.Parallel()
	host, ctx := daemontest.New(t).Start(), t.Context()
	for _, protocol := range []int{2, 3} {
		client := redisClient(t, host.Socket(), protocol)
		id, err := client.Do(ctx, "NEXTID").Int64()
		must(t, err)
		decoded := redis.NewMapStringInterfaceCmd(ctx, "DECODE", id)
		if err := client.Process(ctx, decoded); err != nil || decoded.Val()["id"] != api.ID(id).String() {
			t.Errorf("RESP%d: DECODE gave %v, %v", protocol, decoded.Val(), err)
		}
		if err := client.Get(ctx, "missing").Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("RESP%d: a missing counter gave %v", protocol, err)
		}
		pipe := client.TxPipeline()
		set, batch, sum := pipe.Set(ctx, "n", 41, time.Hour), pipe.Do(ctx, "NEXTID", 5000), pipe.Incr(ctx, "n")
		_, err = pipe.Exec(ctx)
		if ids, _ := batch.StringSlice(); err != nil || set.Val() != "OK" || len(ids) != 5000 || sum.Val() != 42 {
			t.Errorf("RESP%d: a transaction gave %v, %d IDs, %v, %v", protocol, set, len(ids), sum, err)
		}
	}
	conn := host.Dial()
	conn.Send("HELLO 3\nGET missing\nQUIT\n")
	if text, _ := io.ReadAll(conn); !strings.HasPrefix(string(text), "%7\r\n") || !strings.HasSuffix(string(text), "\r\n_\r\n+OK\r\n") {
		t.Errorf("RESP3 on the wire: %q", text)
	}
}

func TestAHealthyDaemonIsQuietAndDescribesItself(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	id, status := host.AwaitID(), host.AwaitState(api.Serving)
	parts, err := status.Layout.Decode(id)
	if err != nil || !slices.Equal(status.Slots, []api.Slot{parts.Slot}) || !status.LastIssued.Equal(parts.Time()) || !status.ReservedUntil.After(parts.Time()) || len(status.Warnings) > 0 {
		t.Errorf("status %+v after issuing %+v", status, parts)
	}
	var fleet api.Fleet
	if err := json.Unmarshal([]byte(host.Dial().Do("SLOTS").Text), &fleet); err != nil || len(fleet.Slots) != 1 || !fleet.Slots[0].Live {
		t.Errorf("slots %+v, %v", fleet, err)
	}
	if info, err := os.Stat(host.Socket()); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("socket %v, %v", info, err)
	}
	host.Stop()
	if _, err := os.Stat(host.Socket()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is left behind: %v", err)
	}
	if log := host.Log.String(); strings.Contains(log, "[WARN]") || strings.Contains(log, "[ERROR]") {
		t.Error("a healthy run complained")
	}
	if again, _ := status.Layout.Decode(host.Start().AwaitID()); again.Slot != parts.Slot || again.ID <= id {
		t.Errorf("after a restart: %+v, following %+v", again, parts)
	}
}

func TestTheOrderOfAClientThatHangsUpIsDropped(t *testing.T) {
	t.Parallel()
	host := withUsers(t, teams)
	host.Config.Layout = layoutOf(t, "sonyflake") // so slow that the order takes seconds
	get := getter(t, "unix", httpSocket(host.Start()))
	for _, dial := range []func() *daemontest.Conn{host.Dial, func() *daemontest.Conn { return daemontest.DialTCP(t, host.Log.TCPAddress(t), nil) }} {
		conn := dial()
		converse(t, conn, "AUTH ops ops-secret => +OK")
		conn.Send("NEXTID 100000\n")
		must(t, conn.Close())
		daemontest.Eventually(t, "the connection to go", func() error {
			if _, metrics := get("/metrics"); !strings.Contains(metrics, "\nsnowflaked_connections 0\n") {
				return errors.New("it is still counted")
			}
			return nil
		})
	}
	checkAscending(t, idsIn(t, host.Dial().Do("NEXTID", "300")), 300) // would wait behind the others
	expectHTTP(t, get, "/metrics", 200, "\nsnowflaked_ids_issued_total 301\n")
}

func TestAStopAnswersWhatWasSent(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	busy, idle, deaf := host.Dial(), host.Dial(), host.Dial()
	converse(t, deaf, "PING => +PONG")
	deaf.Send(strings.Repeat("NEXTID 20000\n", 50))
	busy.Send(strings.Repeat("NEXTID 1000\nINCR n\n", 10))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		host.Stop() // returns although the deaf client never reads
	}()
	for n := range int64(10) {
		if checkAscending(t, idsIn(t, busy.Reply()), 1000); busy.Reply().Int != n+1 {
			t.Fatalf("increment %d is missing", n+1)
		}
	}
	daemontest.Eventually(t, "new clients to be refused", func() error {
		late := client.New(client.Options{Socket: host.Socket(), Patience: -1})
		defer late.Close()
		_, err := late.Incr(t.Context(), "late")
		if errors.Is(err, api.Uncertain) {
			t.Errorf("a client was let in and not answered: %v", err)
		} else if err == nil {
			return errors.New("still served")
		}
		return nil
	})
	<-stopped
	if _, err := idle.In.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("an idle connection got %v", err)
	}
}
