package resp_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"snowflaked/api"
	"snowflaked/api/resp"
)

var requests = map[string]string{
	"*2\r\n$6\r\nNEXTID\r\n$2\r\n10\r\n": `["NEXTID" "10"]`,
	"*1\r\n$4\r\na\r\nb\r\n":             `["a\r\nb"]`,
	"*1\r\n$0\r\n\r\n":                   `[""]`,
	"*0\r\n":                             `[]`,
	"\r\n":                               `[]`,
	"\ufeff nextid \t 5 \r\n":            `["nextid" "5"]`,
	`set "a b\x41\"" 'c d'` + "\n":       `["set" "a bA\"" "c d"]`,
}

func TestRequestsParseOnlyWhenWhole(t *testing.T) {
	for text, want := range requests {
		for cut := range len(text) {
			if _, size, err := resp.ParseRequest([]byte(text[:cut]), nil); size != 0 || err != nil {
				t.Errorf("%q: size %d, %v", text[:cut], size, err)
			}
		}
		words, size, err := resp.ParseRequest([]byte(text+"PING\r\n"), nil)
		if got := fmt.Sprintf("%q", words); got != want || size != len(text) || err != nil {
			t.Errorf("%q: got %s, size %d, %v; want %s", text, got, size, err, want)
		}
	}
}

func TestBadRequestsFailWithoutWaitingForMore(t *testing.T) {
	for text, want := range map[string]string{
		"*1\r\n$-2": "invalid length", "*-1": "invalid length", "*\r\n": "invalid length", "*1\r\n$1\r\nab\r\n": "invalid length",
		"*1\r\n$9223372036854775807": "65536 bytes", "*1\r\n$65536\r\n": "65536 bytes", strings.Repeat("A", resp.MaxRequestBytes): "65536 bytes",
		"*99999999999": "1024 arguments", strings.Repeat("a ", 1025) + "\n": "1024 arguments",
		"*1\r\n:1\r\n": "bulk string", "get \"a\n": "quotes", "get 'a\n": "quotes",
	} {
		if _, _, err := resp.ParseRequest([]byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func checkRequest(t *testing.T, in []byte) {
	t.Helper()
	words, size, err := resp.ParseRequest(in, nil)
	if size < 0 || size > min(len(in), resp.MaxRequestBytes) || size > 0 && (err != nil || len(words) > resp.MaxArguments) {
		t.Fatalf("%q: size %d, %d words, %v", in, size, len(words), err)
	}
	if size == 0 || size > resp.MaxRequestBytes/8 {
		return
	}
	var texts []string
	for _, word := range words {
		texts = append(texts, string(word))
	}
	for _, same := range [][]byte{in[:size], resp.AppendRequest(nil, texts...)} {
		if again, n, err := resp.ParseRequest(same, nil); err != nil || n != len(same) || fmt.Sprintf("%q", again) != fmt.Sprintf("%q", words) {
			t.Fatalf("%q parsed as %q, but %q as %q (%v)", in, words, same, again, err)
		}
	}
}

func FuzzParseRequest(f *testing.F) {
	for text := range requests {
		f.Add([]byte(text))
	}
	f.Fuzz(checkRequest)
}

func TestScrambledRequestsNeverConfuseTheParser(t *testing.T) {
	pieces := []string{"*", "$", "\r\n", "\n", "\r", "0", "1", "2", "-", "ab", " ", `"`, "'", `\`, "*1\r\n", "$2\r\nab\r\n"}
	random := rand.New(rand.NewPCG(2, 2))
	for range 50_000 {
		var in []byte
		for range random.IntN(12) {
			in = append(in, pieces[random.IntN(len(pieces))]...)
		}
		checkRequest(t, in)
	}
}

func TestRunsAreWrittenLikeTheirNumbersOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for n := range 800 {
		// Starts near a power of ten, where the width changes.
		run := api.Run{Step: []int64{1, 1, 1, 65536}[n%4], Count: random.IntN(350)}
		if run.First = api.ID(max(int64(math.Pow10(random.IntN(19)))-random.Int64N(200), 0)); n%100 == 0 {
			run.First = math.MaxInt64 - api.ID(run.Count) + 1
		}
		want := map[resp.Framing]string{}
		for _, id := range run.AppendTo(nil) {
			want[resp.AsBulk] += fmt.Sprintf("$%d\r\n%d\r\n", len(id.String()), id)
			want[resp.AsInteger] += fmt.Sprintf(":%d\r\n", id)
			want[resp.AsLine] += fmt.Sprintf("%d\n", id)
			want[resp.AsJSON] += fmt.Sprintf(`,"%d"`, id)
			want[resp.AsJSONLine] += fmt.Sprintf("{\"id\":\"%d\"}\n", id)
		}
		for framing, text := range want {
			if got := resp.AppendRun([]byte("kept"), run, framing); string(got) != "kept"+text {
				t.Fatalf("%+v in framing %d:\n got %q\nwant %q", run, framing, got, text)
			}
		}
	}
}

func TestAnErrorIsOneLineWhateverItQuotes(t *testing.T) {
	in := bufio.NewReader(bytes.NewReader(resp.AppendError(nil, "ERR a\r\n+OK\x1b[2J")))
	if reply, err := resp.ReadReply(in); err != nil || reply.Text != "ERR a  +OK [2J" || in.Buffered() != 0 {
		t.Errorf("got %q, %v, and %d bytes more", reply.Text, err, in.Buffered())
	}
}

func TestForeignRepliesAreRejected(t *testing.T) {
	for _, text := range []string{"HTTP/1.1 400 Bad Request\r\n", "\n", "$99999999999\r\n", strings.Repeat("*1\r\n", 20)} {
		if _, err := resp.ReadReply(bufio.NewReader(strings.NewReader(text))); !errors.Is(err, resp.ErrMalformed) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func BenchmarkAppendRun(b *testing.B) {
	var out []byte
	for range b.N {
		out = resp.AppendRun(out[:0], api.Run{First: 1050118621198921728, Step: 1, Count: 1000}, resp.AsBulk)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/1000, "ns/ID")
}
