package idlist_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/idlist"
)

var now = time.Date(2026, 10, 1, 12, 0, 0, 0, time.UTC)

func layoutNamed(t testing.TB, name string) api.Layout {
	t.Helper()
	layout, err := api.ParseLayout(name, "", "")
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func idAt(layout api.Layout, made time.Time, sequence int) string {
	return layout.Compose(layout.TickAt(made.UnixMilli()), api.Slot{Worker: 21}, sequence).String()
}

// scan returns the IDs and complaints in order, and the notes.
func scan(t testing.TB, layout api.Layout, input io.Reader) (seen, notes string) {
	t.Helper()
	var events []string
	scanner := idlist.New(layout.Published(), func() time.Time { return now }, idlist.Handler{
		Found:   func(id uint64, _ int64) { events = append(events, strconv.FormatUint(id, 10)) },
		Mangled: func(place string, err error) { events = append(events, fmt.Sprintf("%s: %v", place, err)) },
	})
	if err := scanner.Read(input); err != nil {
		t.Fatal(err)
	}
	return strings.Join(events, " "), strings.Join(scanner.Notes(), "\n")
}

func read(t testing.TB, text string) (seen, notes string) {
	t.Helper()
	return scan(t, api.DefaultLayout(), strings.NewReader(text))
}

// Each sample holds the IDs <A> and <B>, once each, and no other.
var samples = []string{
	// Lists.
	"<A>\n<B>\n", "<A>\n<B>", "\ufeff<A>\r\n\r\n  <B> \r\n", "<A>\r<B>\r", "<A>,<B>", "<A>;<B>;;\n;;\n", "<A>\t<B>", `"<A>","<B>"`, "'<A>',\n'<B>',\n",
	`["<A>", <B>]`, "(<A>, <B>);", "“<A>” ‘<B>’", "=\"<A>\"\n'<B>", "| <A> |\n| <B> |", "`<A>`\u00a0<B>", "0<A>\n<B>", "<A>L, <B>n", `"<A>,<B>"`,
	// CSV.
	"id,name,total,items\r\n<A>,ann,3.50,2\r\n<B>,bo,12.00,7\r\n",
	"0,<A>,0\n1,<B>,100\n2,,3\n",
	"0,<A>\n1,<B>\n",
	"sep=;\nOrders\n\nNr;Id;Preis;Anteil\n1;<A>;1.299,00;0,<A>\n2;<B>;3,50;0,5\n3;;;\n",
	"id,note\n<A>,\"two\nlines, 3 commas\"\n<B>,\"say \"\"5\"\"\"\n",
	"n,id,a,b,c,d,e,f\n1,<A>,100,200,300,400,500,600\n2,<B>,1,2,3,4,5,6\n3,,,,,,,\n",
	"order\tcreated_at\tphone\n<A>\t1767323045123456789\t8613800138000\n<B>\t1767323045123456\t14155552671\n",
	"id,total\n<A>.0,5.0\n<B>.00,7.0\n", "id\n<A>.0\n<B>.0\n", "Nr;Id\n1;<A>,00\n2;<B>,0\n", "ann,<A>.0,1790855000123456789.0\nbo,<B>.0,0.0\n",
	// JSON.
	`{"ids":["<A>","<B>"],"sizes":[100,200,300,400,500,600],"few":[100,200,300,400,500]}`,
	`[{"id":<A>,"id_str":"<A>","ratio":0.<B>,"timeUnixNano":"1767323045123456789"},{"id":<B>,"mass":5.97e24,"trace_id":"<A>"}]`,
	"{\n  \"ids\": [\n    <A>,\n    <B>\n  ],\n  \"sizes\": [\n    3,\n    42\n  ]\n}\n",
	`{"log":"first\n<A> then {\"order\":\u0022<B>\u0022,\"ts\":1767323045123456789}"}`,
	"{\n \"type\": \"phone\",\n \"order\": <A>,\n \"tags\": [\n  \"price\",\n  <B>,\n  null\n ]\n}",
	// Tables.
	"id,address 2,ts\n<A>,x,1767323045123456789\n<B>,y,\n",
	"1) \"<A>\"\n2) (integer) <B>\n3) \"7\"\n", " 9) 1) <A>\n    2) 5\n10) <B>\n",
	"         id\n---------------------\n <A>\n <B>\n(2 rows)\n",
	" n | id | time\n---+----+---\n 1 | <A> | 1767323045123456789\n 2 | <B> | \n 3 |  | \n(3 rows)\n",
	"-[ RECORD 1 ]---\nid   | <A>\nmade_at | 1767323045123456789\n-[ RECORD 2 ]---\nid   | <B>\n",
	"+---+----+\n| n | id |\n+---+----+\n| 1 | <A> |\n| 2 | <B> |\n+---+----+\n2 rows in set (0.00 sec)\n",
	"*** 1. row ***\n  id: <A>\nphone: 8613800138000\n*** 2. row ***\n  id: <B>\n",
	"INSERT INTO t VALUES (1,<A>,9.99),(2,<B>,0.5);",
	// Logs and URLs.
	"2026-05-01 10:00:00.123456789 ERROR insert of '<A>' failed\nts=1777629600000 order created: <B>.\n",
	"1790855000 1790855000123 1790855000123456 1790855000123456789 1767323045123000000 1790855000.123456 saw <A>\n1790855001123456789 saw <B>",
	"could not reach the phone, retrying\nsaved <A>, then <B>",
	"\x1b[32m<A>\x1b[0m 订单<B>失败", "order_<A>.json order-<B>_thumb.jpg", "cache:user:<A> ...<B>",
	"https://x.com/ann/status/<A>?s=20 http://10.0.0.1:8080/?q=%22<B>%22&page=2",
	"<A> +8613800138000 008613800138000 4155552671 (415) 555-2671 <B>",
	"<A>\n+8613800138000\n+44 20 7946 0958\n2026-05-01\n3.50\n1,299\n192.168.100.200\n<B>",
	"<A> 12345678-1234-1234-1234-999999999999 a<A> <A>f 0x<A> 123456e12 0.<A> .<A> 1.2.<A> -<A> 9<A>999999 <B>",
}

func TestIDsAreFoundAmongOtherTextInEveryPreset(t *testing.T) {
	for _, name := range api.LayoutNames() {
		layout := layoutNamed(t, name)
		a, b := idAt(layout, now.AddDate(0, -5, 0), 5), idAt(layout, now.Add(-time.Second), 77)
		for _, sample := range samples {
			text := strings.NewReplacer("<A>", a, "<B>", b).Replace(sample)
			if got, _ := scan(t, layout, iotest.OneByteReader(strings.NewReader(text))); got != a+" "+b {
				t.Errorf("%s: %q gave %s", name, text, got)
			}
		}
	}
}

func TestAListOfNothingButNumbersIsReadWhole(t *testing.T) {
	for text, want := range map[string]string{
		"5\n+6\n": "5 6", "[5, \"6\"]": "5 6", "5,\n6,\n": "5 6", "id\n5\n\"6\"": "5 6", "5\n5": "5 5",
		"\xff\xfe4\x002\x00\r\x00\n\x007\x00":     "42 7",
		"1790855000123456789":                     "1790855000123456789",
		"1790855000123456789,9000000000000000001": "1790855000123456789 9000000000000000001",
	} {
		if got, _ := read(t, text); got != want {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestALabelOrAColumnSettlesWhatTheValueCannot(t *testing.T) {
	const recent, older, firstWeek = "1790855000123456789", "1050118621198921728", "1500000000000001"
	for text, want := range map[string]string{
		"saw " + recent:                         "",
		"orderId=" + recent:                     recent,
		"ann," + older + "\nbo," + recent:       older + " " + recent,
		"at=" + older:                           "",
		"saw " + firstWeek:                      "",
		"name,Order ID\nann," + firstWeek:       firstWeek,
		"user_id=42 saw 4111111111111111":       "",
		"saw 9000000000000000001":               "",
		`{"id":"5","time":"2026-01-01T00:00Z"}`: "",
		`{"id":"5","time":"2010-11-04T01:42:54.657Z","unix_ms":1288834974657}`: "5",
	} {
		if got, _ := read(t, text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestIDsOfAYoungLayoutAreNotTakenForTimes(t *testing.T) {
	for age := time.Hour; age < 30*24*time.Hour; age += 7 * time.Hour {
		layout, err := api.ParseLayout("twitter", api.FormatTime(now.Add(-age)), "")
		if err != nil {
			t.Fatal(err)
		}
		id := idAt(layout, now, 1)
		if got, _ := scan(t, layout, strings.NewReader("row 7 has "+id)); got != id {
			t.Errorf("%s after the epoch, %s gave %q", age, id, got)
		}
	}
}

func TestAMangledIDNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"1.05E+18": "floating-point", "1,05E+18": "floating-point", "7,ann,1.23457E+18,3.50": "floating-point", "ann;1,23457E+18": "floating-point",
		`{"id":1.0501186211989217e+18}`: "floating-point", "1050118621198921728.5": "floating-point",
		"1,050,118,621,198,921,728": "formatted number", `ann,"1,050,118,621,198,921,728"`: "formatted number", "ann,175 928 847 299 117 063": "formatted number",
		"x 1'050'118'621'198'921'728": "formatted number", "1.050.118.621.198.921.728": "formatted number",
		"-5": "negative", "99999999999999999999": "does not fit", "9223372036854775808": "outside the range",
	} {
		got, _ := read(t, "5000\r\n\r\n"+text+"\r\n6000")
		if !strings.HasPrefix(got, "5000 line 3: ") || !strings.HasSuffix(got, " 6000") || !strings.Contains(got, want) {
			t.Errorf("%q: got %s; want %q", text, got, want)
		}
	}
}

func TestNotesSayWhatWasLeftOutOrLooksWrong(t *testing.T) {
	layout := api.DefaultLayout()
	for text, want := range map[string]string{
		"id\n\n1050118621198921728\n(1 row)\n":         "2 line(s) had no ID",
		"x " + idAt(layout, now.Add(8*time.Hour), 1):   "it is 8h0m0s ahead",
		idAt(layout, now.AddDate(30, 0, 0), 1):         "1 ID(s) are from the future",
		"x\nx 1790855000123456789":                     "skipped as times or other values, first 1790855000123456789 (line 2)",
		"4194304,1050118621198921728":                  "skipped",
		"1,20,3":                                       "3 ID(s) are small",
		"1050118621198920000,00":                       "spreadsheet",
		"ann,1050118621198921728.0":                    "floating-point",
		"1050118621198921728.0\n1050118621198921729.0": "",
		"1050118621198920000":                          "spreadsheet",
		"2039130621342646300":                          "floating-point",
		idAt(layout, now.Add(30*time.Second), 1) + " ": "",
	} {
		if _, notes := read(t, text); !strings.Contains(notes, want) || want == "" && notes != "" {
			t.Errorf("%q: got %q, want %q", text, notes, want)
		}
	}
}

func TestRoundedIDsAreToldFromTrueOnes(t *testing.T) {
	plain := func(id uint64) string { return strconv.FormatUint(id, 10) }
	for _, c := range []struct {
		name, want string
		write      func(id uint64) string
	}{
		{"true", "", plain},
		{"sequence 0", "", func(id uint64) string { return plain(id &^ 4095) }},
		{"spreadsheet", "spreadsheet", func(id uint64) string { return plain(id / 10_000 * 10_000) }},
		{"JavaScript", "floating-point", func(id uint64) string { return strconv.FormatFloat(float64(id), 'f', -1, 64) }},
		{"exact float", "floating-point", func(id uint64) string { return plain(uint64(float64(id))) }},
	} {
		for _, count := range []int{5, 20_000} {
			random := rand.New(rand.NewPCG(1, 2))
			var text strings.Builder
			for range count {
				text.WriteString(c.write(1.2e18+random.Uint64N(8e17)) + "\n")
			}
			if _, notes := read(t, text.String()); !strings.Contains(notes, c.want) || c.want == "" && notes != "" {
				t.Errorf("%d IDs, %s: %q", count, c.name, notes)
			}
		}
	}
}

// repeated reads as text over and over.
type repeated struct {
	text   string
	offset int
}

func (r *repeated) Read(buffer []byte) (int, error) {
	n := copy(buffer, r.text[r.offset:])
	r.offset = (r.offset + n) % len(r.text)
	return n, nil
}

const jsonItem = `{"id":"1050118621198921728","ts":1767323045123456789,"ratio":0.1050118621198921728,"name":"ann"},`

// count scans copies of a text and returns how many IDs it found.
func count(t testing.TB, text string, copies int) int {
	t.Helper()
	scanner := idlist.New(api.DefaultLayout().Published(), func() time.Time { return now }, idlist.Handler{
		Found:   func(uint64, int64) {},
		Mangled: func(place string, err error) { t.Fatal(place, err) },
	})
	if err := scanner.Read(io.LimitReader(&repeated{text: text}, int64(copies*len(text)))); err != nil {
		t.Fatal(err)
	}
	return scanner.Found()
}

func TestALongLineIsReadInBoundedMemory(t *testing.T) {
	for _, c := range []struct {
		text        string
		bytes, each int
	}{{jsonItem, 100e6, 1}, {"1050118621198921728,", 5e6, 1}, {"a1050118621198921728", 5e6, 0}, {"x 100 200 ", 5e6, 0}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		copies := c.bytes / len(c.text)
		found := count(t, c.text, copies)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; found != copies*c.each || allocated > 16<<20 {
			t.Errorf("%d copies of %s gave %d IDs and allocated %d bytes", copies, c.text, found, allocated)
		}
	}
}

// Whatever the input, each ID is written in it, how it arrives makes no difference, and an ID on a later line is still found.
func FuzzRead(f *testing.F) {
	const id = "2039130621342646271"
	for _, sample := range samples {
		f.Add(strings.NewReplacer("<A>", "1050118621198921728", "<B>", "1,05E+18").Replace(sample))
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = "\n" + text + "\nid=" + id
		var ids []string
		scanner := idlist.New(api.DefaultLayout().Published(), func() time.Time { return now }, idlist.Handler{
			Found:   func(id uint64, _ int64) { ids = append(ids, strconv.FormatUint(id, 10)) },
			Mangled: func(string, error) {},
		})
		if err := scanner.Read(strings.NewReader(text)); err != nil || len(ids) == 0 || ids[len(ids)-1] != id {
			t.Fatalf("got %v, %v", ids, err)
		}
		if i := slices.IndexFunc(ids, func(id string) bool { return !strings.Contains(text, id) }); i >= 0 {
			t.Fatalf("%s is not in the input", ids[i])
		}
		seen, notes := read(t, text)
		if slowSeen, slowNotes := scan(t, api.DefaultLayout(), iotest.OneByteReader(strings.NewReader(text))); slowSeen != seen || slowNotes != notes {
			t.Fatalf("whole: %s %s\nbyte by byte: %s %s", seen, notes, slowSeen, slowNotes)
		}
	})
}
