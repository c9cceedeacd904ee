package client_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
)

const (
	brief = 100 * time.Millisecond
	// ages is far above brief, and below the 30 seconds for which a draw with a deadline waits.
	ages = 20 * time.Second
)

type call func(context.Context, *client.Client) error

func errorOf[Value any](_ Value, err error) error { return err }

var calls = map[string]call{
	"Next":  func(ctx context.Context, c *client.Client) error { return errorOf(c.Next(ctx)) },
	"NextN": func(ctx context.Context, c *client.Client) error { return errorOf(c.NextN(ctx, 500)) },
	"Incr":  func(ctx context.Context, c *client.Client) error { return errorOf(c.Incr(ctx, "n")) },
	"Seq":   func(ctx context.Context, c *client.Client) error { return errorOf(c.NextSeq(ctx, "s")) },
}

func forEachCall(t *testing.T, test func(t *testing.T, call call, maxAge time.Duration)) {
	t.Parallel()
	for name, call := range calls {
		for _, maxAge := range []time.Duration{0, time.Millisecond} {
			t.Run(fmt.Sprint(name, "/MaxAge=", maxAge), func(t *testing.T) {
				t.Parallel()
				test(t, call, maxAge)
			})
		}
	}
}

// together makes a call from many goroutines at once, and returns their errors.
func together(ctx context.Context, t *testing.T, c *client.Client, call call, callers int) (errs []error) {
	t.Helper()
	results := make(chan error, callers)
	for range callers {
		go func() { results <- call(ctx, c) }()
	}
	for tooLate := time.After(ages); len(errs) < callers; {
		select {
		case err := <-results:
			errs = append(errs, err)
		case <-tooLate:
			t.Fatalf("%d calls hang", callers-len(errs))
		}
	}
	return errs
}

func withDeadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	t.Cleanup(cancel)
	return ctx
}

func TestAHungDaemonIsAnErrorAndIsNotAskedAgain(t *testing.T) {
	forEachCall(t, func(t *testing.T, call call, maxAge time.Duration) {
		for _, password := range []string{"", "secret"} {
			hung := serve(t, listen(t, "unix"), silent)
			err := together(context.Background(), t, hung.client(t, client.Options{Patience: brief, MaxAge: maxAge, SequenceMaxAge: maxAge, Password: password}), call, 1)[0]
			if !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), "did not answer within 100ms") || len(hung.requests()) > 1 {
				t.Errorf("got %v after %q", err, hung.requests())
			}
			if password != "" && errors.Is(err, api.Uncertain) {
				t.Errorf("only the login was sent, but got %v", err)
			}
		}
	})
}

func TestCallsWithADeadlineDoNotMakeOthersWaitForAHungDaemon(t *testing.T) {
	forEachCall(t, func(t *testing.T, call call, maxAge time.Duration) {
		hung := serve(t, listen(t, "unix"), silent)
		c, ctx := hung.client(t, client.Options{Patience: brief, MaxAge: maxAge, SequenceMaxAge: maxAge}), withDeadline(t)
		for range 64 { // enough to take every connection
			go func() { _ = call(ctx, c) }()
		}
		for len(hung.requests()) == 0 {
			time.Sleep(time.Millisecond)
		}
		for _, err := range together(context.Background(), t, c, call, 100) {
			if !errors.Is(err, client.ErrUnreachable) {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestADeadlineOrATimeoutOutlastsPatience(t *testing.T) {
	forEachCall(t, func(t *testing.T, call call, maxAge time.Duration) {
		slow := serve(t, listen(t, "unix"), func(request string) string {
			time.Sleep(brief)
			return obliging(request)
		})
		options := client.Options{Patience: time.Millisecond, MaxAge: maxAge, SequenceMaxAge: maxAge}
		errs := together(withDeadline(t), t, slow.client(t, options), call, 3)
		options.Timeout = ages
		errs = append(errs, together(context.Background(), t, slow.client(t, options), call, 3)...)
		if err := errors.Join(errs...); err != nil {
			t.Error(err)
		}
	})
}

func TestARefusedWriteStaysRefusedWhenPatienceEnds(t *testing.T) {
	t.Parallel()
	strict := serve(t, listen(t, "unix"), func(string) string {
		time.Sleep(brief)
		return "-UNAVAILABLE no leader\r\n"
	})
	_, err := strict.client(t, client.Options{Patience: 3 * brief / 2, Timeout: ages}).Incr(context.Background(), "n")
	if !errors.Is(err, api.Unavailable) || errors.Is(err, api.Uncertain) {
		t.Errorf("got %v after %q", err, strict.requests())
	}
}

func TestBatchesShrinkForASlowLayoutAndGrowForAFastOne(t *testing.T) {
	t.Parallel()
	largestBatch := func(timeout, delay time.Duration, total int) (largest int) {
		s := serve(t, listen(t, "unix"), func(request string) string {
			time.Sleep(delay)
			return obliging(request)
		})
		if ids, err := s.client(t, client.Options{Timeout: timeout}).NextN(withDeadline(t), total); err != nil || len(ids) != total {
			t.Fatalf("got %d IDs, %v", len(ids), err)
		}
		for _, request := range s.requests() {
			count, _ := strconv.Atoi(strings.TrimPrefix(request, "NEXTRUNS "))
			largest = max(largest, count)
		}
		return largest
	}
	if slow, fast := largestBatch(brief, brief/10, 5000), largestBatch(time.Hour, 0, 4*api.MaxBatch); slow != 512 || fast != api.MaxBatch {
		t.Errorf("the largest batches were %d and %d", slow, fast)
	}
}

func TestRefusalsThatNeedAPersonAreNotRetried(t *testing.T) {
	forEachCall(t, func(t *testing.T, call call, maxAge time.Duration) {
		for _, code := range []api.Code{"FROZEN", "NOAUTH", "WRONGPASS", "NOPERM", "EXHAUSTED", "ERR"} {
			strict := serve(t, listen(t, "unix"), refusing(code))
			err := together(withDeadline(t), t, strict.client(t, client.Options{MaxAge: maxAge, SequenceMaxAge: maxAge}), call, 1)[0]
			if !errors.Is(err, code) || len(strict.requests()) != 1 {
				t.Errorf("got %v after %q", err, strict.requests())
			}
		}
	})
}
