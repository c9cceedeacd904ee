package main_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BenchmarkDecode runs the program on a file of a million IDs, or of ten thousand with -short.
func BenchmarkDecode(b *testing.B) {
	count := 1_000_000
	if testing.Short() {
		count = 10_000
	}
	for _, input := range []struct{ name, start, item, end string }{
		{"plain list", "", "%[2]d\n", ""},
		{"CSV", "row,id,name,total,created_at\n", "%d,%d,\"Ann, Bo\",12.50,2026-05-01 10:00:00\n", ""},
		{"one line of JSON", "[", `{"row":%d,"id":"%d","name":"Ann","total":12.50,"timeUnixNano":1777629600123456789},`, "{}]"},
	} {
		b.Run(input.name, func(b *testing.B) {
			text := bytes.NewBufferString(input.start)
			for row := range count {
				fmt.Fprintf(text, input.item, row, 1050118621198921728+int64(row)*7_000_000_123)
			}
			text.WriteString(input.end)
			path := filepath.Join(b.TempDir(), "ids")
			must(b, os.WriteFile(path, text.Bytes(), 0o600))
			b.SetBytes(int64(text.Len()))
			for b.Loop() {
				file, err := os.Open(path)
				must(b, err)
				command := exec.Command(binary, "decode", "--layout", "twitter")
				command.Stdin = file
				must(b, command.Run())
				must(b, file.Close())
			}
			b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "IDs/s")
		})
	}
}
