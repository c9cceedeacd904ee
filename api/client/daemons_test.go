package client_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
)

func refusing(code api.Code) script {
	return func(string) string { return "-" + string(code) + " no\r\n" }
}

func addresses(servers ...*server) (all []string) {
	for _, s := range servers {
		all = append(all, s.Addr().String())
	}
	return all
}

func TestAFallbackServesWhileTheDaemonIsAwayOrRefusing(t *testing.T) {
	forEachCall(t, func(t *testing.T, call call, maxAge time.Duration) {
		away := serve(t, listen(t, "unix"), silent)
		_ = away.Close()
		for _, own := range []*server{away, serve(t, listen(t, "unix"), refusing(api.NoSlot))} {
			strict, spare := serve(t, listen(t, "tcp"), refusing(api.NoAuth)), serve(t, listen(t, "tcp"), obliging)
			c := own.client(t, client.Options{
				FallbackAddresses: addresses(strict, spare), MaxAge: maxAge, SequenceMaxAge: maxAge, Patience: -1, Timeout: ages,
			})
			if err := errors.Join(together(context.Background(), t, c, call, 3)...); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAWriteThatMayHaveAppliedGoesToNoOtherDaemon(t *testing.T) {
	t.Parallel()
	for _, answer := range []script{silent, refusing(api.Uncertain), refusing(api.Frozen), func(string) string { return "?\r\n" }} {
		for _, first := range []script{answer, refusing(api.Unavailable)} { // on the own daemon, then on a fallback
			own, second, spare := serve(t, listen(t, "unix"), first), serve(t, listen(t, "tcp"), answer), serve(t, listen(t, "tcp"), obliging)
			c := own.client(t, client.Options{FallbackAddresses: addresses(second, spare), Timeout: 5 * brief})
			_, err := c.Incr(context.Background(), "n")
			if !errors.Is(err, api.Uncertain) && !errors.Is(err, api.Frozen) || len(own.requests()) > 1 || len(spare.requests()) > 0 {
				t.Errorf("got %v, and the last fallback heard %q", err, spare.requests())
			}
		}
	}
}

func TestAHungDaemonIsPassedOverAndARecoveredOneIsUsedAgain(t *testing.T) {
	t.Parallel()
	var recovered atomic.Bool
	own := serve(t, listen(t, "unix"), func(string) string {
		if recovered.Load() {
			return ":1\r\n"
		}
		return ""
	})
	c := own.client(t, client.Options{FallbackAddresses: addresses(serve(t, listen(t, "tcp"), obliging)), Timeout: brief})
	ctx := withDeadline(t)
	if number, err := c.NextSeq(ctx, "s"); number != 7 || err != nil {
		t.Fatalf("got %d, %v", number, err)
	}
	recovered.Store(true)
	for tooLate := time.Now().Add(ages); ; time.Sleep(brief) {
		if number, _ := c.NextSeq(ctx, "s"); number == 1 {
			break
		} else if time.Now().After(tooLate) {
			t.Fatal("the client stays with the fallback")
		}
	}
}

func TestTheErrorNamesEachDaemonAndStatusAsksOnlyTheOwnOne(t *testing.T) {
	t.Parallel()
	spare := serve(t, listen(t, "tcp"), refusing(api.WrongPass))
	c := serve(t, listen(t, "unix"), refusing(api.NoSlot)).client(t, client.Options{FallbackAddresses: addresses(spare), Patience: -1, Timeout: ages})
	if _, err := c.Status(context.Background()); !errors.Is(err, api.NoSlot) || len(spare.requests()) > 0 {
		t.Errorf("got %v after %q", err, spare.requests())
	}
	if _, err := c.Next(context.Background()); !errors.Is(err, api.NoSlot) || !strings.Contains(err.Error(), spare.Addr().String()+": WRONGPASS") {
		t.Errorf("got %v", err)
	}
}

func TestTheVariablesCountOnlyIfTheProgramNamesNoDaemon(t *testing.T) {
	spare, missing := serve(t, listen(t, "tcp"), obliging), filepath.Join(t.TempDir(), "none")
	t.Setenv("SNOWFLAKED_SOCKET", missing)
	t.Setenv("SNOWFLAKED_FALLBACK_ADDRESSES", " , "+spare.Addr().String()+",\r")
	for options, want := range map[*client.Options]error{
		{}:                               nil,
		{Address: spare.Addr().String()}: nil,
		{Socket: missing}:                client.ErrUnreachable,
		{FallbackAddresses: []string{}}:  client.ErrUnreachable,
	} {
		options.Patience, options.Timeout = -1, ages
		c := client.New(*options)
		if _, err := c.Next(context.Background()); !errors.Is(err, want) {
			t.Errorf("%+v: got %v", options, err)
		}
		_ = c.Close()
	}
}

func TestNextUniqueRepeatsAnUncertainWrite(t *testing.T) {
	t.Parallel()
	var heard atomic.Int64
	s := serve(t, listen(t, "unix"), func(request string) string {
		if heard.Add(1) == 1 {
			return refusing(api.Uncertain)(request)
		}
		return obliging(request)
	})
	number, err := s.client(t, client.Options{}).NextUnique(withDeadline(t), "n")
	if number != 7 || err != nil || !slices.Equal(s.requests(), []string{"INCR n", "INCR n"}) {
		t.Errorf("got %d, %v after %q", number, err, s.requests())
	}
}
