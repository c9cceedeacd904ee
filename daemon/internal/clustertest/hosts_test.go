package clustertest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/record"
)

func ranges(t testing.TB, text string) record.Ranges {
	t.Helper()
	parsed, err := record.ParseRanges(text)
	check(t, err)
	return parsed
}

func confine(t testing.TB, host *daemontest.Host, workers string) *daemontest.Host {
	t.Helper()
	if workers != "" {
		host.Config.Datacenters, host.Config.Workers = ranges(t, "0"), ranges(t, workers)
	}
	return host
}

func launch(t testing.TB, host *daemontest.Host) *daemontest.Host {
	t.Helper()
	check(t, host.Launch())
	return host
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(text string, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("%q does not mention %q", text, phrase)
		}
	}
	return nil
}

// awaitDegraded waits until the host is degraded for a reason that has every phrase.
func awaitDegraded(t testing.TB, host *daemontest.Host, phrases ...string) (status api.Status) {
	t.Helper()
	daemontest.Eventually(t, "the reason for being degraded", func() error {
		status = host.AwaitState(api.Degraded)
		return mentions(status.Reason, phrases...)
	})
	return status
}

// awaitRefusal waits until requests are refused with the code and every phrase.
func awaitRefusal(t testing.TB, host *daemontest.Host, code api.Code, phrases ...string) {
	t.Helper()
	daemontest.Eventually(t, "the cause of "+string(code), func() error { return mentions(host.AwaitRefusal(code), phrases...) })
}

func awaitExit(t testing.TB, host *daemontest.Host, phrases ...string) {
	t.Helper()
	check(t, mentions(fmt.Sprint(host.Wait()), phrases...))
}

func decode(t testing.TB, id api.ID) api.Parts {
	t.Helper()
	parts, err := api.DefaultLayout().Decode(id)
	check(t, err)
	return parts
}

// setClock steps a host's clock to just after the given time.
func setClock(host *daemontest.Host, to time.Time) {
	host.Clock.Skew(time.Until(to) + 10*time.Millisecond)
}

// useUpHalf steps the clock through half of what is reserved, which makes an extension due.
func useUpHalf(host *daemontest.Host) (reservedUntil time.Time) {
	reservedUntil = *host.Status().ReservedUntil
	setClock(host, reservedUntil.Add(-host.Clock.Read().Until(reservedUntil.UnixMilli())/2))
	return reservedUntil
}

// awaitExtension proves that the host can write to etcd.
func awaitExtension(t testing.TB, host *daemontest.Host) (status api.Status) {
	t.Helper()
	before := useUpHalf(host)
	daemontest.Eventually(t, "a longer reservation", func() error {
		if status = host.AwaitState(api.Serving); !status.ReservedUntil.After(before) {
			return fmt.Errorf("it still ends at %s", before)
		}
		return nil
	})
	return status
}
