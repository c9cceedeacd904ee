package exportfile_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
)

const (
	header = `{"type":"export","format":1,"cluster_id":"c"}`
	orders = `{"type":"counter","name":"订单","value":"41"}`
	end    = `{"type":"end"}`
)

// recorder is a cluster that notes the names and values which reach it.
type recorder struct {
	exportfile.Cluster
	applied []string
}

func (r *recorder) ImportLines(_ context.Context, _ string, lines []string) (api.Imported, error) {
	for _, line := range lines {
		record, err := exportfile.Parse([]byte(line))
		if err != nil {
			return api.Imported{}, err
		}
		if record.Type != exportfile.End {
			r.applied = append(r.applied, fmt.Sprint(record.Name, "=", record.Value))
		}
	}
	return api.Imported{Counters: len(lines)}, nil
}

func importText(ctx context.Context, text string) (applied []string, problems string, err error) {
	var cluster recorder
	done, err := exportfile.Import(ctx, &cluster, strings.NewReader(text), func(int) {})
	return cluster.applied, fmt.Sprint(done.Problems), err
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := header + "\n" + orders + "\n" + end + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		clean, strings.TrimSpace(clean), "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", " \n\n\t"), utf16,
		strings.Replace(clean, `"41"`, "41", 1), orders,
	} {
		if applied, problems, err := importText(t.Context(), text); fmt.Sprint(applied) != "[订单=41]" || problems != "[]" || err != nil {
			t.Errorf("%q gives %v, %s, %v", text, applied, problems, err)
		}
	}
}

func TestDamagedLineIsNamedAndNothingOfItIsApplied(t *testing.T) {
	for line, cause := range map[string]string{
		`{"type":"counter","name":"a","val`:                                      "not a line",
		`{"type":"counter","name":"a"}`:                                          `"value"`,
		`{"type":"counter","value":"1"}`:                                         `"name"`,
		`{"type":"counter","name":"a","value":"1.5e3"}`:                          "64-bit",
		`{"type":"counter","name":"a","value":"9223372036854775808"}`:            "64-bit",
		`{"type":"counter","name":"a","value":"1","expires":"soon"}`:             "not a line",
		`{"type":"counter","name":"a","value":"1","expirs":"2030-01-01"}`:        "expirs",
		`{"type":"counter","name":"caf` + "\xe9" + `","value":"1"}`:              "UTF-8",
		`{"type":"sequence","name":"a","value":"-1"}`:                            "negative",
		`{"type":"mark","slot":{"datacenter":0,"worker":1}}`:                     "until",
		`{"name":"a","value":"1"}`:                                               `"type"`,
		orders + orders:                                                          "closing brace",
		`{"type":"counter","name":"` + strings.Repeat("a", 513) + `","value":1}`: "512",
		strings.Repeat("x", 100_000):                                             "longer",
	} {
		applied, problems, err := importText(t.Context(), strings.Join([]string{header, "", line, orders, end}, "\n"))
		if fmt.Sprint(applied) != "[订单=41]" || !strings.HasPrefix(problems, "[{3 ") || !strings.Contains(problems, cause) || err != nil {
			t.Errorf("%.80q gives %v, %s, %v", line, applied, problems, err)
		}
	}
}

func TestFileThatIsEmptyCutShortOrNewerIsReported(t *testing.T) {
	for text, cause := range map[string]string{
		"\n":                                  "empty",
		header + "\n" + orders:                "cut short",
		`{"type":"export","format":3,"x":1}`:  "newer",
		strings.Repeat("name,value\n", 10000): "stopped at line 100",
	} {
		if _, problems, err := importText(t.Context(), text); !strings.Contains(fmt.Sprint(problems, err), cause) {
			t.Errorf("%.40q gives %.200s, %v", text, problems, err)
		}
	}
}

func FuzzEveryCounterReadsBackAsItWasWritten(f *testing.F) {
	f.Add("", int64(0), int64(0))
	f.Add("a\r\n\"\xff\ufffd", int64(math.MinInt64), int64(api.MaxUnixMs))
	f.Add(strings.Repeat("\x00", 512), int64(math.MaxInt64), int64(1))
	f.Fuzz(func(t *testing.T, name string, value, expiresMs int64) {
		record := exportfile.Record{Type: exportfile.Counter, Name: name[:min(len(name), 512)], Value: value}
		if 0 < expiresMs && expiresMs <= api.MaxUnixMs {
			record.Expires = time.UnixMilli(expiresMs).UTC()
		}
		line, err := exportfile.Append(nil, record)
		if err != nil {
			t.Fatal(err)
		}
		if read, err := exportfile.Parse(line); err != nil || read.Name != record.Name || read.Value != value || !read.Expires.Equal(record.Expires) {
			t.Errorf("%s reads back as %+v, %v", line, read, err)
		}
	})
}

func FuzzImportPassesOnOnlyLinesThatParse(f *testing.F) {
	f.Add(header + "\r\n" + orders + "\n" + end)
	f.Add(`{"type":"hold","slot":{"datacenter":0,"worker":1},"note":"x"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := importText(t.Context(), text); err != nil && strings.Contains(err.Error(), "safe to run") {
			t.Error(err)
		}
	})
}
