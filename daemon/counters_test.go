package daemon_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"snowflaked/daemon/daemontest"
)

func TestCountersReplyAsRedisDoes(t *testing.T) {
	t.Parallel()
	converse(t, daemontest.New(t).Start().Dial(), `
		INCR a => :1
		DECRBY a 11 => :-10
		INCRBY a +1 => -ERR value is not an integer or out of range
		DECRBY a -9223372036854775808 => -ERR decrement would overflow
		SET a 9223372036854775807 => +OK
		INCR a => -ERR increment or decrement would overflow
		SET a 01 => -ERR value is not an integer or out of range
		SET a text => -ERR value is not an integer or out of range
		MGET a b => ["9223372036854775807" nil]
		SET b 1 XX => nil
		SET b 1 nx get => nil
		SET b 2 NX GET => "1"
		SET b 2 NX XX => -ERR syntax error
		SET b 2 EX 1 PX 1 => -ERR syntax error
		SET b 2 EX 1 KEEPTTL => -ERR syntax error
		SET b 2 EX => -ERR syntax error
		SET b 2 EX 0 => -ERR invalid expire time in 'set' command
		SETEX b -1 2 => -ERR invalid expire time in 'setex' command
		EXPIRE b 9223372036854775807 => -ERR invalid expire time in 'expire' command
		TTL b => :-1
		EXPIRE b 5999 XX => :0
		EXPIRE b 5999 GT => :0
		EXPIRE b 5999 LT => :1
		EXPIRE b 7000 NX => :0
		EXPIRE b 7000 NX GT => -ERR NX and XX, GT or LT options at the same time are not compatible
		INCR b => :2
		SET b 3 KEEPTTL => +OK
		RENAME b c => +OK
		RENAME b c => -ERR no such key
		PTTL c => :59...
		GETSET c 4 => "3"
		PERSIST c => :0
		PSETEX c 5999000 5 => +OK
		TTL c => :59...
		PERSIST c => :1
		SETNX c 6 => :0
		TYPE c => +string
		EXISTS c c b => :2
		PEXPIREAT c 1 => :1
		PTTL c => :-2
		SET c 1 EXAT 1 => +OK
		DEL a a c => :1
		INCR `+strings.Repeat("n", 512)+` => :1
		INCR `+strings.Repeat("n", 513)+` => -ERR a name is limited to 512 bytes...`)
}

func names(count int) string {
	var text strings.Builder
	for n := range count {
		fmt.Fprint(&text, " k", n)
	}
	return text.String()
}

func TestTransactionsReplyAsRedisDoes(t *testing.T) {
	t.Parallel()
	converse(t, daemontest.New(t).Start().Dial(), `
		EXEC => -ERR EXEC without MULTI
		DISCARD => -ERR DISCARD without MULTI
		MULTI => +OK
		MULTI => -ERR MULTI calls can not be nested
		WATCH a => -ERR WATCH inside MULTI is not allowed
		INCR a => +QUEUED
		INCRBY a x => +QUEUED
		NEXTSEQ s 2 => +QUEUED
		INCR a => +QUEUED
		EXEC => [:1 -ERR value is not an integer or out of range [:1 :2] :2]
		MULTI => +OK
		INCR a => +QUEUED
		INCR => -ERR wrong number of arguments for 'incr' command
		EXEC => -EXECABORT...
		WATCH a => +OK
		SET a 2 => +OK
		MULTI => +OK
		INCR a => +QUEUED
		EXEC => nil
		WATCH a => +OK
		INCR a => :3
		UNWATCH => +OK
		MULTI => +OK
		EXEC => []
		MULTI => +OK
		INCR a => +QUEUED
		DEL`+names(100)+` => +QUEUED
		EXEC => -ERR a command or transaction is limited to 100 different names...
		EXISTS`+names(100)+` => :0
		EXISTS`+names(101)+` => -ERR a command or transaction is limited to 100...
		GET a => "3"`)
}

func TestIdenticalCommandsInAPipelineEachCount(t *testing.T) {
	t.Parallel()
	conn := daemontest.New(t).Start().Dial()
	conn.Send(strings.Repeat("INCR a\n", 3000) + strings.Repeat("INCRBY a x\n", 2) + strings.Repeat("MGET a b\n", 2) + strings.Repeat("DEL a\n", 2))
	for n := range int64(3000) {
		if reply := conn.Reply(); reply.Int != n+1 {
			t.Fatalf("reply %d is %s", n+1, daemontest.Show(reply))
		}
	}
	for _, want := range []string{"-ERR", "-ERR", `["3000" nil]`, `["3000" nil]`, ":1", ":0"} {
		if got := daemontest.Show(conn.Reply()); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAWatchInAPipelineSeesOnlyLaterWrites(t *testing.T) {
	t.Parallel()
	conn := daemontest.New(t).Start().Dial()
	for pipeline, want := range map[string]string{"INCR a\nWATCH a\nGET a\n": "[+OK]", "INCR a\nWATCH a\nINCR a\n": "nil"} {
		conn.Send(pipeline + "MULTI\nSET a 0\nEXEC\n")
		for range 5 {
			conn.Reply()
		}
		if got := daemontest.Show(conn.Reply()); got != want {
			t.Errorf("%q: EXEC gave %s, want %s", pipeline, got, want)
		}
	}
}

// Each line is what one method of Spring's RedisAtomicLong sends.
func TestRedisAtomicLongWorksUnchanged(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	converse(t, host.Dial(), `
		SETNX order 0 => :1
		SET order 0 NX => nil
		INCRBY order 1 => :1
		INCRBY order -1 => :0
		INCRBY order 10 => :10
		GET order => "10"
		GETSET order 20 => "10"
		SET order 30 => +OK
		PEXPIRE order 5999000 => :1
		TTL order => :59...
		PERSIST order => :1
		WATCH order => +OK
		GET order => "30"
		MULTI => +OK
		SET order 31 => +QUEUED
		EXEC => [+OK]
		WATCH order => +OK
		GET order => "31"
		UNWATCH => +OK
		RENAME order daily => +OK
		PEXPIREAT daily `+fmt.Sprint(time.Now().Add(2*time.Minute).UnixMilli())+` => :1
		INCRBY daily 1 => :32`)
	host.Kill()
	host.Clock.Skew(3 * time.Minute)
	converse(t, host.Start().Dial(), `
		INCRBY daily 1 => :1
		TTL daily => :-1`)
}

func TestCompareAndSetLoopsLoseNoUpdate(t *testing.T) {
	t.Parallel()
	client, ctx := redisClient(t, daemontest.New(t).Start().Socket(), 3), t.Context()
	must(t, client.Set(ctx, "n", 0, 0).Err())
	double := func(tx *redis.Tx) error {
		n, err := tx.Get(ctx, "n").Int()
		if err == nil {
			_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Set(ctx, "n", n+2, 0).Err() })
		}
		return err
	}
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			for range 10 {
				err := client.Watch(ctx, double, "n")
				for errors.Is(err, redis.TxFailedErr) {
					err = client.Watch(ctx, double, "n")
				}
				if err = errors.Join(err, client.Incr(ctx, "n").Err()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if callers.Wait(); client.Get(ctx, "n").Val() != "180" {
		t.Errorf("got %v", client.Get(ctx, "n"))
	}
}

func TestScanFindsEveryMatchOnce(t *testing.T) {
	t.Parallel()
	host, ctx := daemontest.New(t).Start(), t.Context()
	client := redisClient(t, host.Socket(), 2)
	pipe := client.Pipeline()
	for n := range 2500 {
		pipe.Incr(ctx, fmt.Sprint("order/", n))
	}
	for _, odd := range []string{"", "a*b", "é\n%41\xff"} {
		pipe.Incr(ctx, odd)
	}
	pipe.Set(ctx, "gone", 1, time.Minute)
	pipe.Do(ctx, "NEXTSEQ", "order/sequence")
	_, err := pipe.Exec(ctx)
	must(t, err)
	host.Clock.Skew(2 * time.Minute)
	for pattern, want := range map[string]int{
		"*": 2503, "order/*": 2500, "*/?": 10, "order/[1-2][^0-8]": 2, `a\*b`: 1, "é\n%41*": 1, "gone": 0, "*r*r*99": 25,
		strings.Repeat("*r", 200) + "x": 0,
	} {
		var found []string
		scan := client.Scan(ctx, 0, pattern, 10).Iterator()
		for name := range scan.Vals(ctx) {
			found = append(found, name)
		}
		if slices.Sort(found); scan.Err() != nil || len(found) != want || len(slices.Compact(found)) != want {
			t.Errorf("%.20q: %d names, %v; want %d", pattern, len(found), scan.Err(), want)
		}
	}
	converse(t, host.Dial(), `
		SCAN 12345 => -ERR invalid cursor...
		SCAN 0 COUNT 0 => -ERR syntax error
		SCAN 0 MATCH a* TYPE string => ["0" ["a*b"]]`)
}

func TestSequencesAreDenseApartFromCountersAndNeverLowered(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	conn := host.Dial()
	converse(t, conn, `
		NEXTSEQ a => :1
		NEXTSEQ a 3 => [:2 :3 :4]
		GET a => nil
		DEL a => :0
		SEQFLOOR a 2 => +OK
		NEXTSEQ a => :5
		SEQFLOOR a 50 => +OK
		NEXTSEQ a => :51
		SEQFLOOR a 5000 => +OK
		NEXTSEQ a => :5001
		SEQFLOOR a -1 => -ERR a sequence's floor cannot be negative
		NEXTSEQ r 3 runs => [["1" :1 :3]]
		NEXTSEQ r 3 fast => -ERR syntax error
		NEXTSEQ r => :4
		NEXTSEQ a 0 => -ERR the count must be...
		SEQFLOOR z 9223372036854775805 => +OK
		NEXTSEQ z 3 => -EXHAUSTED...
		NEXTSEQ z 2 => [:9223372036854775806 :9223372036854775807]
		NEXTSEQ z => -EXHAUSTED...`)
	for n, item := range conn.Do("NEXTSEQ", "a", "100000").Items {
		if item.Int != int64(5002+n) {
			t.Fatalf("number %d is %d", n, item.Int)
		}
	}
	host.Kill()
	if after := host.Start().Dial().Do("NEXTSEQ", "a"); after.Int <= 105_001 {
		t.Errorf("after a crash: %s", daemontest.Show(after))
	}
}
