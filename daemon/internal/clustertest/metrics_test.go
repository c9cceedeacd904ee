package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
)

// awaitMetric waits until a metric of the host's is from low to high.
func awaitMetric(t *testing.T, host *daemontest.Host, name string, low, high float64) {
	t.Helper()
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(filepath.Dir(host.Socket()), "http.sock"))
	}}}
	line := regexp.MustCompile(`(?m)^snowflaked_` + name + `(?:\{.*\})? (.*)$`)
	daemontest.Eventually(t, name, func() error {
		response, err := web.Get("http://snowflaked/metrics")
		check(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		check(t, err)
		match := line.FindSubmatch(text)
		if match == nil {
			return errors.New("there is no such metric")
		}
		if value, err := strconv.ParseFloat(string(match[1]), 64); err != nil || value < low || value > high {
			return fmt.Errorf("it is %s, want %v to %v", match[1], low, high)
		}
		return nil
	})
}

func TestMetricsShowWhatTheAlertsWatch(t *testing.T) {
	t.Parallel()
	host, link := settledSite(t, 1).linkedHost("0-7")
	host.Config.Reserve = 10 * time.Minute
	host.Start()
	awaitMetric(t, host, "free_slots", 7, 7)
	awaitMetric(t, host, "pool_slots", 8, 8)
	awaitMetric(t, host, "clock_offset_seconds", -1, 1)
	awaitMetric(t, host, "state_duration_seconds", 1, 600)
	awaitMetric(t, host, "reservation_overdue_seconds", 0, 0)
	awaitMetric(t, host, "frozen", 0, 0)
	_, err := host.Client().Freeze(t.Context(), "a move", false)
	check(t, err)
	awaitMetric(t, host, "frozen", 1, 1)

	link.Cut()
	host.Clock.Skew(4 * time.Minute) // the extension was due after two and a half
	awaitMetric(t, host, "reservation_overdue_seconds", 60, 300)
	awaitMetric(t, host, "clock_offset_seconds", 239, 241)
	link.Heal()
	awaitMetric(t, host, "reservation_overdue_seconds", 0, 0)
}
