package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"snowflaked/daemon/exportfile"
)

func TestExportIsOneCopyWhileCountersGoOn(t *testing.T) {
	t.Parallel()
	const counters = 2500 // several pages
	host := settledSite(t, 1).host("").Start()
	conn, cluster := host.Dial(), host.Client()
	var in, out strings.Builder
	for n := range counters {
		fmt.Fprintf(&in, `{"type":"counter","name":"c%04d","value":"1"}`+"\n", n)
	}
	_, err := exportfile.Import(t.Context(), cluster, strings.NewReader(in.String()), func(int) {})
	check(t, err)

	value := 1
	check(t, exportfile.Export(t.Context(), cluster, &out, func(int) {
		value++
		expect(t, conn, fmt.Sprint(":", value), "INCR", "c2499")
		expect(t, conn, fmt.Sprint(":", value-1), "INCR", "made-meanwhile")
	}))
	if text := out.String(); !strings.HasSuffix(text, in.String()+`{"type":"end"}`+"\n") || value < 4 {
		t.Errorf("after %d pages the export ends with %s", value-1, text[max(len(text)-300, 0):])
	}
}
