package clustertest

import (
	"flag"
	"log"
	"testing"
)

// These tests mostly wait for leases and timeouts, so by default more of them run at once than there are cores.
// A test that keeps the cores busy must not be parallel, or the other tests' daemons time out.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
