// These tests run the Go client against a real daemon, which the api module may not import.
package clienttest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
)

func open(t *testing.T, socket string, maxAge time.Duration) *client.Client {
	t.Helper()
	c := client.New(client.Options{Socket: socket, MaxAge: maxAge, Patience: time.Minute})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func inBothModes(t *testing.T, test func(*testing.T, time.Duration)) {
	t.Helper()
	t.Parallel()
	for _, maxAge := range []time.Duration{0, 5 * time.Millisecond} {
		t.Run(fmt.Sprint("MaxAge=", maxAge), func(t *testing.T) {
			t.Parallel()
			test(t, maxAge)
		})
	}
}

func TestConcurrentCallsGetUniqueFreshOrderedIDsAcrossRestarts(t *testing.T) {
	inBothModes(t, func(t *testing.T, maxAge time.Duration) {
		host := daemontest.New(t).Start()
		c, layout := open(t, host.Socket(), maxAge), api.DefaultLayout()
		var mu sync.Mutex
		var all []api.ID
		var highest api.ID
		var callers sync.WaitGroup
		restarted := make(chan struct{})
		for n := range 16 {
			callers.Go(func() {
				for after := 0; after < 50; {
					mu.Lock()
					floor, began := highest, time.Now()
					mu.Unlock()
					var err error
					ids := make([]api.ID, 1)
					if count := []int{1, 1, 3, 300}[n%4]; count == 1 {
						ids[0], err = c.Next(t.Context())
					} else if ids, err = c.NextN(t.Context(), count); err == nil && (len(ids) != count || !slices.IsSorted(ids)) {
						err = fmt.Errorf("asked for %d, got %v", count, ids)
					}
					if err != nil {
						t.Error(err)
						return
					}
					if parts, _ := layout.Decode(ids[0]); ids[0] <= floor || parts.Time().Before(began.Add(-maxAge-2*layout.Tick())) {
						t.Errorf("a call that began at %s, after %d was returned, got %d of %s", began, floor, ids[0], parts.Time())
						return
					}
					mu.Lock()
					all, highest = append(all, ids...), max(highest, ids[len(ids)-1])
					mu.Unlock()
					select {
					case <-restarted:
						after++
					default:
					}
				}
			})
		}
		host.Stop()
		host.Start().Kill()
		host.Start()
		close(restarted)
		callers.Wait()
		if slices.Sort(all); len(all) == 0 || len(all) != len(slices.Compact(all)) {
			t.Errorf("duplicates among %d IDs", len(all))
		}
	})
}

func TestNextNTakesAnyPositiveCountInAnyLayout(t *testing.T) {
	inBothModes(t, func(t *testing.T, maxAge time.Duration) {
		for name, count := range map[string]int{"twitter": api.MaxBatch + 5, "sonyflake": 1000} {
			host := daemontest.New(t)
			host.Config.Layout, _ = api.ParseLayout(name, "", "")
			c := open(t, host.Start().Socket(), maxAge)
			ids, err := c.NextN(t.Context(), count)
			if err != nil || !slices.IsSorted(ids) || len(slices.Compact(ids)) != count {
				t.Fatalf("%s: %d IDs, %v", name, len(ids), err)
			}
			if parts, _ := host.Config.Layout.Decode(ids[count-1]); parts.Slot != host.Status().Slots[0] {
				t.Errorf("%s: the last ID is in slot %s", name, parts.Slot)
			}
			if _, err := c.NextN(t.Context(), 0); !errors.Is(err, api.BadRequest) {
				t.Errorf("a count of 0 gave %v", err)
			}
		}
	})
}

func TestAnIdleClientDrawsNothing(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	c := open(t, host.Socket(), time.Millisecond)
	for range 1000 {
		if _, err := c.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	daemontest.Eventually(t, "a pause in the daemon's work", func() error {
		before := host.Status().LastIssued
		if time.Sleep(200 * time.Millisecond); !host.Status().LastIssued.Equal(*before) {
			return errors.New("still drawing")
		}
		return nil
	})
}

// silentSocket accepts requests and never answers. It signals each one that it reads.
func silentSocket(t *testing.T) (string, <-chan net.Conn) {
	t.Helper()
	path, heard := filepath.Join(daemontest.ShortTempDir(t), "silent.sock"), make(chan net.Conn, 100)
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, err := conn.Read(make([]byte, 1024)); err == nil {
				heard <- conn
			}
		}
	}()
	return path, heard
}

func TestCancelAndCloseEndWaitingCalls(t *testing.T) {
	inBothModes(t, func(t *testing.T, maxAge time.Duration) {
		path, heard := silentSocket(t)
		c := open(t, path, maxAge)
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, closed := make(chan error, 1), make(chan error, 1)
		next := func(ctx context.Context, result chan error) {
			_, err := c.Next(ctx)
			result <- err
		}
		go next(ctx, cancelled)
		defer (<-heard).Close()
		go next(t.Context(), closed)
		if cancel(); !errors.Is(<-cancelled, context.Canceled) {
			t.Error("the first call was not cancelled")
		}
		defer (<-heard).Close() // the second call carries on by itself
		_ = c.Close()
		if _, err := c.Next(t.Context()); !errors.Is(<-closed, client.ErrClosed) || !errors.Is(err, client.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestErrorsKeepTheirCauseWhenTimeRunsOut(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := open(t, filepath.Join(t.TempDir(), "none"), 0).Next(ctx); !errors.Is(err, client.ErrUnreachable) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAnUnansweredWriteIsUncertainAndNotRepeated(t *testing.T) {
	t.Parallel()
	path, heard := silentSocket(t)
	go func() { _ = (<-heard).Close() }()
	if _, err := open(t, path, 0).Incr(t.Context(), "n"); !errors.Is(err, api.Uncertain) || len(heard) > 0 {
		t.Errorf("got %v, and %d more requests", err, len(heard))
	}
}

func TestCountersAndSequencesAcrossARestart(t *testing.T) {
	t.Parallel()
	host, ctx := daemontest.New(t).Start(), t.Context()
	c, expires := open(t, host.Socket(), 0), time.Now().Add(time.Hour).Truncate(time.Millisecond).UTC()
	if err := errors.Join(c.Set(ctx, "a", 5, expires), c.Set(ctx, "b", 1, time.Time{}), c.SeqFloor(ctx, "s", 10)); err != nil {
		t.Fatal(err)
	}
	host.Stop()
	host.Start()
	var listed []client.Entry
	for entry, err := range c.Counters(ctx, "*") {
		if listed = append(listed, entry); err != nil {
			t.Fatal(err)
		}
	}
	if want := []client.Entry{{Name: "a", Value: 5, Expires: expires}, {Name: "b", Value: 1}}; !slices.Equal(listed, want) {
		t.Errorf("listed %v", listed)
	}
	got := []string{
		fmt.Sprint(c.Incr(ctx, "a")), fmt.Sprint(c.IncrBy(ctx, "a", -7)), fmt.Sprint(c.Get(ctx, "a")), fmt.Sprint(c.ExpireAt(ctx, "a", time.Unix(1, 0))),
		fmt.Sprint(c.Get(ctx, "a")), fmt.Sprint(c.Delete(ctx, "b")), fmt.Sprint(c.NextSeq(ctx, "s")), fmt.Sprint(c.NextSeqN(ctx, "s", 2)),
	}
	if want := []string{"6 <nil>", "-1 <nil>", "-1 true <nil>", "true <nil>", "0 false <nil>", "true <nil>", "11 <nil>", "[12 13] <nil>"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestZeroOptionsFindTheDaemon(t *testing.T) {
	t.Setenv("SNOWFLAKED_SOCKET", daemontest.New(t).Start().Socket())
	c := client.New(client.Options{})
	defer c.Close()
	if id, err := c.Next(t.Context()); err != nil || id <= 0 {
		t.Errorf("got %d, %v", id, err)
	}
}
