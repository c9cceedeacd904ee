package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"snowflaked/registry"
	"snowflaked/registry/embedded"
	"snowflaked/registry/etcdconn"
)

const quota = 16 << 20

func prepare(t *testing.T) (*embedded.Server, *registry.Registry) {
	server := embedded.New(t.TempDir(), quota, hclog.NewNullLogger())
	return server, registry.New(server.Backend(), registry.DefaultPrefix)
}

// run returns once the server answers.
func run(t *testing.T, server *embedded.Server, store *registry.Registry) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- server.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	eventually(t, "the start", func() bool { return put(t.Context(), store, "first", 0) == nil })
	return stop
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no sign of", what)
		}
	}
}

func apply(ctx context.Context, store *registry.Registry, op *pb.RequestOp) error {
	_, err := store.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	return err
}

func put(ctx context.Context, store *registry.Registry, key string, bytes int) error {
	request := &pb.PutRequest{Key: []byte(registry.DefaultPrefix + "/" + key), Value: make([]byte, bytes)}
	return apply(ctx, store, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: request}})
}

func TestCallBeforeTheDataIsLoadedSaysSo(t *testing.T) {
	t.Parallel()
	_, store := prepare(t)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := put(ctx, store, "a", 0); !errors.Is(err, etcdconn.ErrLoading) || strings.Contains(err.Error(), "disk") {
		t.Errorf("got %v", err)
	}
}

func TestAFirstStartThatWasCutShortIsMadeAgain(t *testing.T) {
	t.Parallel()
	// This is what a stop or a kill leaves between etcd's creating its log and its first write to it.
	dir := t.TempDir()
	memberAndCluster := []byte{8, 1, 16, 1} // the ids 1 and 1, as a pb.Metadata
	log, err := wal.Create(zap.NewNop(), datadir.ToWALDir(dir), memberAndCluster)
	if err != nil {
		t.Fatal(err)
	}
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	for _, kept := range []int64{0, 1} {
		server := embedded.New(dir, quota, hclog.NewNullLogger())
		store := registry.New(server.Backend(), registry.DefaultPrefix)
		stop := run(t, server, store)
		found, err := store.Txn(t.Context(), &pb.TxnRequest{Compare: []*pb.Compare{{
			Key: []byte(registry.DefaultPrefix + "/first"), Result: pb.Compare_GREATER, TargetUnion: &pb.Compare_Version{Version: kept},
		}}})
		if err != nil || !found.Succeeded {
			t.Fatalf("an earlier write is gone: %v", err)
		}
		stop()
	}
}

func TestCallsDuringAStopAreAnsweredOrRefused(t *testing.T) {
	t.Parallel()
	server, store := prepare(t)
	stop := run(t, server, store)
	var callers, busy sync.WaitGroup
	for n := range 8 {
		busy.Add(1)
		callers.Go(func() {
			started := sync.OnceFunc(busy.Done)
			for ; ; started() {
				_, err := store.ListSlots(t.Context())
				if err == nil {
					err = put(t.Context(), store, fmt.Sprint(n), 0)
				}
				if errors.Is(err, etcdconn.ErrStopped) {
					return
				}
				if err != nil && !strings.Contains(err.Error(), "deadline exceeded") { // a busy disk
					t.Error(err)
					started()
					return
				}
			}
		})
	}
	busy.Wait()
	stop()
	callers.Wait()
}

func TestHistoryIsKeptWhileAnExportRuns(t *testing.T) {
	t.Parallel()
	server, store := prepare(t)
	run(t, server, store)
	mustPut := func(key string, bytes int) {
		eventually(t, "a write", func() bool { return put(t.Context(), store, key, bytes) == nil })
	}
	compacted := func() bool {
		usage, err := store.Usage(t.Context())
		return err == nil && usage.Compacted
	}
	mustPut("exporting/one", 0)
	for range 12 {
		mustPut("ballast", quota/32)
	}
	time.Sleep(1500 * time.Millisecond) // three chances to compact
	if compacted() {
		t.Fatal("it was compacted under the export")
	}
	for range 8 {
		mustPut("ballast", quota/32)
	}
	eventually(t, "a compaction once room is short", compacted)
}
