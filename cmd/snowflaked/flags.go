package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/registry"
	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// Flags that several commands share.

const (
	// briefly is how long a command rides out a restart or a refusal.
	briefly = time.Second
	once    = -1
	// answerLimit is when a command takes the daemon for hung. A counter may wait four seconds for etcd.
	answerLimit = 6 * time.Second
)

func jsonFlag(flags *pflag.FlagSet) *bool { return flags.Bool("json", false, "print JSON") }

func stateDirFlag(flags *pflag.FlagSet, into *string) {
	flags.StringVar(into, "state-dir", daemon.DefaultStateDir(), "the daemon's state `directory`")
}

func clusterIDFlag(flags *pflag.FlagSet, into *string) {
	flags.StringVar(into, "cluster-id", "", "exit unless the cluster has this `id`, and never create one")
}

type layoutFlags struct{ fields, epoch, tick string }

func defineLayout(flags *pflag.FlagSet, otherwise string) *layoutFlags {
	l := &layoutFlags{}
	flags.StringVar(&l.fields, "layout", "", "`name` ("+strings.Join(api.LayoutNames(), ", ")+
		") or fields such as time:41,worker:10,sequence:12 (default: "+otherwise+", else twitter)")
	flags.StringVar(&l.epoch, "epoch", "", "the layout's epoch: an RFC 3339 `time`, a date or Unix milliseconds")
	flags.StringVar(&l.tick, "tick", "", "the layout's unit of time, a `duration` from 1ms to 1s")
	return l
}

// parse returns the zero layout if no flag was given.
func (l *layoutFlags) parse() (api.Layout, error) {
	if *l == (layoutFlags{}) {
		return api.Layout{}, nil
	}
	layout, err := api.ParseLayout(l.fields, l.epoch, l.tick)
	return layout, asUsage(err)
}

// parseForIssuing also refuses a layout that can make no ID now.
func (l *layoutFlags) parseForIssuing() (api.Layout, error) {
	layout, err := l.parse()
	if err != nil || layout.IsZero() {
		return layout, err
	}
	return layout, asUsage(layout.UsableAt(time.Now()))
}

// orDaemons returns the layout given, or else the local daemon's or the default, and then says which.
func (l *layoutFlags) orDaemons(ctx context.Context, socket *socketFlag) (api.Layout, error) {
	layout, err := l.parse()
	if err != nil || !layout.IsZero() {
		return layout, err
	}
	source := "from the local daemon"
	status, _ := socket.status(ctx) // no daemon is needed
	if status.Layout.IsZero() {
		source = "the default, as no daemon gave one; choose another with --layout"
	}
	layout = cmp.Or(status.Layout, api.DefaultLayout())
	fmt.Fprintf(os.Stderr, "using layout %s, %s\n", layout, source)
	return layout, nil
}

type rangeFlags struct{ datacenter, worker string }

func (r rangeFlags) parse() (datacenters, workers record.Ranges, err error) {
	if datacenters, err = record.ParseRanges(r.datacenter); err != nil {
		return nil, nil, usagef("--datacenter: %w", err)
	}
	if workers, err = record.ParseRanges(r.worker); err != nil {
		return nil, nil, usagef("--worker: %w", err)
	}
	return datacenters, workers, nil
}

type etcdFlags struct {
	etcdconn.External
	urls, prefix, quota string
	builtIn             *builtInFlags
	// directory is set once a command has opened the built-in cluster.
	directory *peers.Directory
}

func defineEtcd(flags *pflag.FlagSet) *etcdFlags {
	e := &etcdFlags{builtIn: defineBuiltIn(flags)}
	flags.StringVar(&e.urls, "etcd", "", "`URLs` of an external etcd's members, with commas between")
	flags.StringVar(&e.prefix, "etcd-prefix", registry.DefaultPrefix, "`prefix` of the cluster's keys")
	flags.StringVar(&e.CAFile, "etcd-ca", "", "`file` with the authority that signed etcd's certificates (default: the system's)")
	flags.StringVar(&e.CertFile, "etcd-cert", "", "`file` with the client certificate, read anew for each connection")
	flags.StringVar(&e.KeyFile, "etcd-key", "", "`file` with the client certificate's key")
	flags.StringVar(&e.User, "etcd-user", "", "`name` to log in to etcd with")
	flags.StringVar(&e.PasswordFile, "etcd-password-file", "", "`file` with that user's password")
	flags.StringVar(&e.quota, "etcd-quota", "2GiB", "etcd's quota, a `size`: for the embedded etcd, and for one that does not tell it")
	flags.BoolVar(&e.Compact, "etcd-compact", true, "compact an external etcd that holds only this cluster's keys, when it needs room")
	return e
}

// backend returns nil if --etcd was not given.
func (e *etcdFlags) backend(log hclog.Logger) (*etcdconn.Backend, error) {
	quota, err := humanize.ParseBytes(e.quota)
	switch {
	case err != nil || quota < 1<<20 || quota > math.MaxInt64:
		return nil, usagef("--etcd-quota: %q is not a size of 1MiB or more, such as 8GiB", e.quota)
	case strings.Trim(e.prefix, "/") == "" || strings.Contains(api.Printable(e.prefix), " "):
		return nil, usagef("--etcd-prefix: %q must be a name without spaces, such as %s", e.prefix, registry.DefaultPrefix)
	}
	if e.QuotaBytes = int64(quota); e.urls == "" {
		return nil, nil
	} else if e.builtIn.join != "" {
		return nil, usagef("--join and --etcd exclude each other; unset one, also in SNOWFLAKED_JOIN or SNOWFLAKED_ETCD")
	}
	e.Endpoints = strings.FieldsFunc(e.urls, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	backend, err := e.Backend(log)
	return &backend, asUsage(err)
}

// open returns nil if neither --etcd nor --join was given.
func (e *etcdFlags) open() (*registry.Registry, error) {
	backend, err := e.backend(hclog.New(&hclog.LoggerOptions{Level: hclog.Off}))
	if err == nil {
		e.directory, err = e.builtIn.directory()
	}
	if e.directory != nil {
		_ = e.directory.Refresh(context.Background()) // the first call then fails with the reason
		backend = new(e.directory.Backend(e.QuotaBytes))
	}
	if backend == nil || err != nil {
		return nil, err
	}
	return registry.New(*backend, e.prefix), nil
}
