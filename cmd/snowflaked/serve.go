package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"snowflaked/daemon"
	"snowflaked/registry/embedded/peers"
	"snowflaked/systemd"
)

const (
	// stopLimit ends a stop that a dead disk is holding up.
	stopLimit = 12 * time.Second
	// faultyFor is how long clients are told of a failed start before systemd gets to try again.
	faultyFor = 10 * time.Second
)

var (
	errNoMode = usagef(`serve needs a mode, because two hosts that each fell back to their own etcd would issue the same IDs:
  snowflaked serve --standalone                 this host alone
  snowflaked serve --join A,B,C --key-file F    one host of a cluster; on A, B and C add --advertise
  snowflaked serve --etcd URL[,URL]             one host of a cluster on an etcd of your own`)
	errUnconfigured = usagef("snowflaked is not configured: in %s set SNOWFLAKED_JOIN or SNOWFLAKED_ETCD for a cluster, "+
		"or SNOWFLAKED_STANDALONE=true for a lone host, then run: systemctl restart snowflaked", systemd.EnvironmentFile)
)

type serveFlags struct {
	config                daemon.Config
	standalone            bool
	etcd                  *etcdFlags
	layout                *layoutFlags
	ranges                rangeFlags
	advertise             string
	mode, group           string
	logLevel, logEncoding string
}

func defineServe(flags *pflag.FlagSet) action {
	s := &serveFlags{}
	config := &s.config
	flags.BoolVar(&s.standalone, "standalone", false, "run alone, on an embedded etcd")
	s.etcd = defineEtcd(flags)
	flags.StringVar(&s.advertise, "advertise", "", "this host's `address`, which makes it run a member of the built-in cluster")
	clusterIDFlag(flags, &config.ClusterID)
	flags.BoolVar(&config.AwaitImport, "await-import", false, "create no cluster, and wait until an import has; for the members that a fleet moves to")
	s.layout = defineLayout(flags, "the cluster's")
	flags.StringVar(&s.ranges.datacenter, "datacenter", "", "datacenter `numbers` to choose from, such as 1 or 0-3,7 (default: any)")
	flags.StringVar(&s.ranges.worker, "worker", "", "worker `numbers` to choose from, or ip for the low bits of the host's address (default: any)")
	flags.IntVar(&config.Slots, "slots", 1, "how many slots to hold; each adds the layout's capacity")
	flags.DurationVar(&config.Reserve, "reserve", 0, "how far ahead to reserve time, and so how long an etcd outage may last (default 10m; 2m if no other slot is allowed)")
	flags.DurationVar(&config.LeaseTTL, "lease-ttl", daemon.DefaultLeaseTTL, "how long a silent daemon counts as alive")
	flags.DurationVar(&config.MaxClockWait, "max-clock-wait", daemon.DefaultMaxClockWait, "the largest step back of the clock to wait out rather than refuse")
	flags.StringVar(&config.HostName, "host-name", "", "`name` that slots and whois show for this host (default: the system's)")
	stateDirFlag(flags, &config.StateDir)
	flags.BoolVar(&config.NoBackup, "no-backup", false, "never keep the cluster's backup here, as the state directory does not outlast this host")
	flags.StringVar(&config.MemoryDir, "memory-dir", daemon.DefaultMemoryDir, "memory-backed `directory` that outlasts a restart of the daemon")
	flags.StringVar(&config.Sockets.IDs, "socket", "", "`path` of the socket (default: in a directory private to this user)")
	flags.StringVar(&config.Sockets.HTTP, "http-socket", "", "`path` of the HTTP socket (default: http.sock beside the socket)")
	flags.StringVar(&s.mode, "socket-mode", fmt.Sprintf("%#o", uint32(daemon.DefaultSocketMode)), "`mode` of both sockets")
	flags.StringVar(&s.group, "socket-group", "", "`group` of both sockets, by name or number")
	flags.StringVar(&config.Sockets.UsersFile, "users-file", "", "`file` of users in Redis's ACL format, read again on SIGHUP (default: the sockets allow everything)")
	flags.StringVar(&config.Sockets.Listen, "listen", "", "TCP `address` for the socket's protocol, such as :7379; needs --users-file (default: no port)")
	flags.StringVar(&config.Sockets.CertFile, "listen-cert", "", "`file` with the TLS certificate for --listen, read again when it changes")
	flags.StringVar(&config.Sockets.KeyFile, "listen-key", "", "`file` with that certificate's key")
	flags.StringVar(&config.Sockets.Metrics, "metrics-listen", "", "TCP `address` for /metrics and /healthz, such as 127.0.0.1:9477 (default: no port)")
	flags.StringVar(&s.logLevel, "log-level", "info", "`level`: trace, debug, info, warn or error")
	flags.StringVar(&s.logEncoding, "log-format", "text", "`format`: text or json")
	return func(ctx context.Context, _ []string) error {
		config.Version, config.Sockets.Inherited = buildVersion(), systemd.Sockets()
		err := s.complete()
		if errors.Is(err, errNoMode) && len(config.Sockets.Inherited) > 0 {
			err = errUnconfigured
		}
		return serve(ctx, *config, err)
	}
}

func serveMisused(ctx context.Context, err error) error {
	return serve(ctx, daemon.Config{Version: buildVersion(), Log: newLogger(hclog.Info, false), Sockets: daemon.SocketConfig{Inherited: systemd.Sockets()}}, err)
}

func newLogger(level hclog.Level, asJSON bool) hclog.Logger {
	options := &hclog.LoggerOptions{Level: level, JSONFormat: asJSON, Output: os.Stderr}
	if systemd.StderrIsJournal() {
		options.Output, options.DisableTime = systemd.JournalWriter{Writer: os.Stderr}, true
	}
	return hclog.New(options)
}

// complete turns the flags that are text into settings. It always leaves a logger.
func (s *serveFlags) complete() (err error) {
	config := &s.config
	level, encoding := hclog.LevelFromString(strings.TrimSuffix(strings.ToLower(s.logLevel), "ing")), strings.ToLower(s.logEncoding)
	config.Log = newLogger(level, encoding == "json")
	if stray := strayVariables(); len(stray) > 0 {
		config.Log.Warn("ignoring variables that match no flag; check their spelling", "names", strings.Join(stray, " "))
	}
	mode, modeErr := strconv.ParseUint(s.mode, 8, 9)
	switch {
	case level == hclog.NoLevel:
		return usagef("--log-level: %q is not trace, debug, info, warn or error", s.logLevel)
	case encoding != "text" && encoding != "json":
		return usagef("--log-format: %q is not text or json", s.logEncoding)
	case modeErr != nil || mode == 0:
		return usagef("--socket-mode: %q is not an octal mode such as 0660", s.mode)
	case s.standalone && s.etcd.urls != "":
		return usagef("--standalone and --etcd exclude each other; unset one, also in SNOWFLAKED_STANDALONE or SNOWFLAKED_ETCD")
	case s.standalone && s.etcd.builtIn.join != "":
		return usagef("--standalone and --join exclude each other; unset one, also in SNOWFLAKED_STANDALONE or SNOWFLAKED_JOIN")
	case s.advertise != "" && s.etcd.builtIn.join == "":
		return usagef("--advertise needs --join and --key-file")
	case !s.standalone && s.etcd.urls == "" && s.etcd.builtIn.join == "":
		return errNoMode
	}
	if config.Sockets.Group, err = lookUpGroup(s.group); err != nil {
		return err
	}
	if config.Etcd, err = s.etcd.backend(config.Log); err != nil {
		return err
	}
	if config.BuiltIn, err = s.etcd.builtIn.parse(); err != nil {
		return err
	}
	if s.advertise != "" {
		config.BuiltIn.LogJSON = encoding == "json"
		if config.BuiltIn.Advertise, err = peers.ParseAddress(s.advertise); err != nil {
			return usagef("--advertise: %w", err)
		}
	}
	config.Sockets.Mode, config.EtcdPrefix, config.QuotaBytes = fs.FileMode(mode), s.etcd.prefix, s.etcd.QuotaBytes
	if config.Layout, err = s.layout.parseForIssuing(); err != nil {
		return err
	}
	if strings.EqualFold(strings.TrimSpace(s.ranges.worker), "ip") {
		if config.WorkerAddress, err = daemon.HostAddress(); err != nil {
			return err
		}
		s.ranges.worker = ""
		config.Log.Info("taking the worker number from this host's address", "address", config.WorkerAddress.String())
	}
	if config.Datacenters, config.Workers, err = s.ranges.parse(); err != nil {
		return err
	}
	return asUsage(config.Check())
}

func lookUpGroup(name string) (*int, error) {
	if name == "" {
		return nil, nil
	}
	if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	}
	gid, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return nil, usagef("--socket-group: there is no group %q; create it, or give a group id", name)
	}
	return new(int(gid)), nil
}

// serve runs the daemon, unless err already says why it cannot start.
func serve(ctx context.Context, config daemon.Config, err error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangups := make(chan os.Signal, 1) // caught from here to the exit, since by default one would end the process
	signal.Notify(hangups, syscall.SIGHUP)
	defer context.AfterFunc(ctx, func() {
		systemd.Stopping()
		time.Sleep(stopLimit)
		config.Log.Error("the stop did not finish in time; exiting with the slot still reserved")
		os.Exit(1)
	})()
	if err == nil {
		// A busy event loop keeps its processor while it waits, so it gets one of its own.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
		// The heap is so small that it would be collected after every few hundred writes. This counts as in use, and is never touched.
		defer runtime.KeepAlive(make([]byte, 4<<20))
		var d *daemon.Daemon
		if d, err = daemon.Open(config); err == nil {
			err = runSupervised(ctx, d, hangups)
		}
	}
	if _, unfit := errors.AsType[daemon.SettingsError](err); unfit {
		err = asUsage(err)
	}
	_, misused := errors.AsType[usageError](err)
	activated := len(config.Sockets.Inherited) > 0
	if err == nil || misused && !activated {
		return err
	}
	config.Log.Error(err.Error())
	if activated {
		// systemd goes on accepting connections, so tell the clients why they get no IDs.
		// Wrong settings last until the operator restarts the service; other faults may pass.
		faultyCtx, cancel := context.WithTimeout(ctx, faultyFor)
		defer cancel()
		if misused {
			faultyCtx = ctx
		}
		if d, openErr := daemon.OpenFaulty(err, config); openErr == nil && runSupervised(faultyCtx, d, hangups) == nil && ctx.Err() != nil {
			return nil
		}
	}
	return reportedError{err}
}

func runSupervised(ctx context.Context, d *daemon.Daemon, hangups <-chan os.Signal) error {
	var supervisor sync.WaitGroup
	defer supervisor.Wait()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	supervisor.Go(func() { systemd.Supervise(watching, d) })
	supervisor.Go(func() {
		for {
			select {
			case <-hangups:
				d.Reload()
			case <-watching.Done():
				return
			}
		}
	})
	return d.Run(ctx)
}
