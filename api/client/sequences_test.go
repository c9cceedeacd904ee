package client

import (
	"context"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestSequencesThatFallOutOfUseAreForgotten(t *testing.T) {
	t.Parallel()
	c := New(Options{Socket: filepath.Join(t.TempDir(), "none"), SequenceMaxAge: time.Millisecond, Patience: -1})
	defer c.Close()
	for n := range 100 {
		_, _ = c.NextSeq(context.Background(), strconv.Itoa(n)) // a name is remembered whatever the outcome
	}
	for tooLate, kept := time.Now().Add(time.Minute), 1; kept > 0; time.Sleep(time.Millisecond) {
		kept = 0
		c.sequences.byName.Range(func(_, _ any) bool {
			kept++
			return true
		})
		if time.Now().After(tooLate) {
			t.Fatalf("%d are kept", kept)
		}
	}
}
