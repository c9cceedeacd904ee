// Package systemd holds the units and the packaging, and the daemon's side of the service
// manager's protocols: socket activation, readiness, the status line and the watchdog.
package systemd

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"

	"snowflaked/api"
)

// Where the packaged service keeps its settings and its state.
const (
	EnvironmentFile = "/etc/snowflaked/snowflaked.env"
	StateDir        = "/var/lib/snowflaked"
)

const statusInterval = 2 * time.Second

// Sockets returns the listening sockets that systemd passed, if any.
func Sockets() []*os.File { return activation.Files(true) }

// Service is what Supervise watches.
type Service interface {
	Status() api.Status
	// Ping returns nil if requests are being served, or refused, without delay.
	Ping(context.Context) error
}

// Supervise reports on a service until ctx ends. Outside systemd it does nothing.
//
// Ready means that the socket answers. Neither that nor the watchdog waits for etcd:
// a restart cannot mend etcd, and the daemon is built to outlive it.
func Supervise(ctx context.Context, service Service) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	interval := statusInterval
	watchdog, _ := daemon.SdWatchdogEnabled(false) // a malformed setting is no watchdog
	if watchdog > 0 {
		interval = min(interval, watchdog/3)
	}
	var ready bool
	var shown string
	for ; service.Ping(ctx) == nil; ready = true {
		var news []string
		if !ready {
			news = append(news, daemon.SdNotifyReady)
		}
		if watchdog > 0 {
			news = append(news, daemon.SdNotifyWatchdog)
		}
		if line := service.Status().Verdict(); line != shown {
			news, shown = append(news, "STATUS="+line), line
		}
		if len(news) > 0 {
			notify(strings.Join(news, "\n"))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// Stopping tells systemd that the daemon has begun to stop.
func Stopping() { notify(daemon.SdNotifyStopping) }

// A failure to notify shows as a timeout in systemd, which is where it can be acted on.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }
