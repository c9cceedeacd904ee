// Command snowflaked is the ID daemon and its command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/registry/embedded/member"
)

// action runs a command once its flags have been read.
type action func(ctx context.Context, args []string) error

type command struct {
	name, arguments, summary, example string
	define                            func(*pflag.FlagSet) action
	// misused, if set, sees an error in the flags before it is printed.
	misused func(context.Context, error) error
}

func commands() []command {
	return []command{
		{name: "serve", summary: "Run the daemon, alone or in a cluster", example: "serve --join 10.0.0.1,10.0.0.2,10.0.0.3 --key-file cluster.key --advertise 10.0.0.1", define: defineServe, misused: serveMisused},
		{name: "next", summary: "Print new IDs, one a line", example: "next -n 10", define: defineNext},
		{name: "decode", arguments: "[ID...]", summary: "Show the time and slot of IDs, from the arguments or standard input", example: "decode --layout discord 175928847299117063", define: defineDecode},
		{name: "whois", arguments: "[ID...]", summary: "Say which host made IDs, from the arguments or standard input", example: "whois 2039117348761194497", define: defineWhois},
		{name: "bounds", summary: "Print the lowest and highest ID of a period, for SQL's BETWEEN", example: "bounds --from 2026-03-01 --to 2026-03-31T23:59:59.999Z", define: defineBounds},
		{name: "status", summary: "Say whether the daemon is issuing, and exit 1 if not", example: "status --json", define: defineStatus},
		{name: "slots", summary: "Show the fleet: who holds which slot, and who is in trouble", example: "slots --etcd http://etcd1:2379", define: defineSlots},
		{name: "keygen", summary: "Print a new key for the built-in cluster", example: "keygen > cluster.key", define: defineKeygen},
		{name: "members", arguments: "[remove ADDRESS | reset | env]", summary: "List the built-in cluster's members, remove one, make a stopped survivor the only one, or set etcdctl up", example: "members", define: defineMembers},
		{name: "counter", arguments: "list [PATTERN] | get NAME | incr NAME [BY] | set NAME VALUE | del NAME", summary: "List, read or change named counters", example: "counter incr orders", define: defineCounter},
		{name: "sequence", arguments: "list [PATTERN] | get NAME | next NAME [COUNT] | floor NAME VALUE", summary: "List, read, draw from or raise sequences", example: "sequence next tickets", define: defineSequence},
		{name: "hold", summary: "Keep daemons out of slots that another generator uses", example: `hold --etcd http://etcd1:2379 --datacenter 0 --worker 0-7 --note "old Java fleet"`, define: defineHold},
		{name: "unhold", summary: "Give held slots back, once their generators have stopped", example: "unhold --etcd http://etcd1:2379 --datacenter 0 --worker 3", define: defineUnhold},
		{name: "sql", summary: "Hold a slot for one PostgreSQL database, and print SQL that makes IDs there", example: "sql --datacenter 31 --worker 31 --note orders > ids.sql", define: defineSQL},
		{name: "freeze", summary: "Stop counters and new blocks of sequences, before a planned move", example: `freeze --note "moving to the new etcd"`, define: defineFreeze},
		{name: "thaw", summary: "End a freeze, or say what may be missing and skip past it", example: "thaw", define: defineThaw},
		{name: "export", summary: "Write counters, sequences, holds and marks to standard output", example: "export > backup.jsonl", define: defineExport},
		{name: "import", summary: "Raise this cluster to what an export on standard input holds", example: "import < backup.jsonl", define: defineImport},
		{name: "recover", summary: "Start a stopped daemon afresh after its clock ran far ahead", example: "recover --state-dir /var/lib/snowflaked", define: defineRecover},
		{name: "doctor", summary: "Check this host's set-up, and say what to do", example: "doctor", define: defineDoctor},
		{name: "bench", summary: "Measure the daemon on this host", example: "bench --duration 2s", define: defineBench},
		{name: "version", summary: "Print build information", example: "version", define: defineVersion},
	}
}

// usageError makes the exit code 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// reportedError has been shown already, and only sets the exit code.
type reportedError struct{ error }

func (e reportedError) Unwrap() error { return e.error }

func main() {
	err := run(context.Background(), os.Args[1:])
	if err == nil {
		return
	}
	if _, reported := errors.AsType[reportedError](err); !reported {
		fmt.Fprintln(os.Stderr, "snowflaked:", err)
		if errors.Is(err, api.NoPerm) || errors.Is(err, api.NoAuth) {
			fmt.Fprintln(os.Stderr, "Give --user and --password-file. On the daemon's host, an operator's command also works with sudo.")
		}
	}
	if _, misused := errors.AsType[usageError](err); misused {
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		printOverview(os.Stderr)
		return reportedError{usagef("no command")}
	}
	name := strings.ToLower(args[0])
	switch {
	case name == "help" && len(args) > 1:
		return run(ctx, []string{args[1], "--help"})
	case name == "help" || name == "--help" || name == "-h":
		printOverview(os.Stdout)
		return nil
	case name == member.Argument:
		return runMember()
	case name == "--version":
		name = "version"
	}
	all := commands()
	n := slices.IndexFunc(all, func(c command) bool { return c.name == name || c.name+"s" == name })
	if n < 0 {
		return usagef("there is no command %q; see: snowflaked help", args[0])
	}
	return all[n].run(ctx, args[1:])
}

func (c command) flags() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetOutput(io.Discard)
	return flags, c.define(flags)
}

func (c command) run(ctx context.Context, args []string) error {
	flags, act := c.flags()
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		c.printHelp(flags)
		return nil
	case err == nil && c.arguments == "" && flags.NArg() > 0:
		err = fmt.Errorf("%s takes flags only, not %q", c.name, flags.Arg(0))
	case err == nil:
		err = readEnvironment(flags)
	}
	if err == nil {
		return act(ctx, flags.Args())
	}
	if err = usagef("%w; see: snowflaked help %s", err, c.name); c.misused != nil {
		return c.misused(ctx, err)
	}
	return err
}

func printOverview(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "snowflaked issues unique, time-ordered 64-bit IDs.\n\nUsage: snowflaked COMMAND [flags]\n\n")
	for _, c := range commands() {
		fmt.Fprintf(table, "  %s\t%s\n", c.name, c.summary)
	}
	fmt.Fprint(table, "\nTo try it: snowflaked serve --standalone, then snowflaked next\nFor a command's flags: snowflaked help COMMAND\n")
	_ = table.Flush()
}

func (c command) printHelp(flags *pflag.FlagSet) {
	const width = 100
	fmt.Printf("%s.\n\nUsage: %s\n\nExample:\n  snowflaked %s\n\nFlags (each also reads SNOWFLAKED_<FLAG>):\n%s",
		c.summary, strings.TrimSpace("snowflaked "+c.name+" [flags] "+c.arguments), c.example, flags.FlagUsagesWrapped(width))
}
