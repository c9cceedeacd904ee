package etcdconn_test

import (
	"strings"
	"testing"
	"time"

	"snowflaked/registry"
)

const prefix = registry.DefaultPrefix + "/"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want an error with %q", err, phrase)
	}
}

// awaitReconnection waits until the registry has found a restarted etcd.
func awaitReconnection(t *testing.T, store *registry.Registry) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := store.ListSlots(t.Context()); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
