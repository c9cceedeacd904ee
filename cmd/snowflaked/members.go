package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/member"
	"snowflaked/registry/embedded/peers"
)

type builtInFlags struct{ join, keyFile string }

func defineBuiltIn(flags *pflag.FlagSet) *builtInFlags {
	b := &builtInFlags{}
	flags.StringVar(&b.join, "join", "", "`addresses` of the built-in cluster's members, with commas between")
	flags.StringVar(&b.keyFile, "key-file", "", "`file` with that cluster's key, from snowflaked keygen")
	return b
}

// parse returns nil if --join was not given.
func (b *builtInFlags) parse() (*daemon.BuiltIn, error) {
	if b.join == "" {
		return nil, nil
	}
	join, err := peers.ParseList(b.join)
	if err != nil {
		return nil, usagef("--join: %w", err)
	} else if b.keyFile == "" {
		return nil, usagef("--join needs --key-file; make one key for all hosts with: snowflaked keygen > cluster.key")
	}
	keys, err := clusterkey.Read(b.keyFile)
	return &daemon.BuiltIn{Join: join, Keys: keys}, asUsage(err)
}

// directory returns nil if --join was not given.
func (b *builtInFlags) directory() (*peers.Directory, error) {
	builtIn, err := b.parse()
	if builtIn == nil || err != nil {
		return nil, err
	}
	return builtIn.Directory(nil)
}

func defineKeygen(*pflag.FlagSet) action {
	return func(context.Context, []string) error {
		// The shell has made the file, most likely for all to read.
		if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o007 != 0 {
			if err := os.Stdout.Chmod(0o600); err != nil {
				return err
			}
		}
		_, err := os.Stdout.WriteString(clusterkey.New())
		return err
	}
}

func runMember() error {
	return member.Run(newLogger, func(path string) member.Disk { return statedir.Unlocked(path) })
}

// memberList is the local daemon, or the members themselves.
type memberList interface {
	Members(context.Context) ([]api.Member, error)
	RemoveMember(ctx context.Context, address string) ([]api.Member, error)
}

func defineMembers(flags *pflag.FlagSet) action {
	var stateDir string
	socket, builtIn, asJSON := defineSocket(flags), defineBuiltIn(flags), jsonFlag(flags)
	stateDirFlag(flags, &stateDir)
	dir := flags.String("dir", "", "`directory` into which env writes a client certificate")
	return func(ctx context.Context, args []string) error {
		verb := ""
		if len(args) > 0 {
			verb = strings.ToLower(args[0])
		}
		switch {
		case verb == "reset" && len(args) == 1:
			return resetMembers(ctx, stateDir)
		case verb == "env" && len(args) == 1:
			return printEtcdctlSettings(ctx, builtIn, *dir)
		case len(args) > 0 && (verb != "list" || len(args) != 1) && (verb != "remove" || len(args) != 2):
			return usagef("members takes nothing, or remove ADDRESS, reset or env; see: snowflaked help members")
		}
		directory, err := builtIn.directory()
		if err != nil {
			return err
		}
		var source memberList = directory
		if directory == nil {
			local := socket.client(briefly)
			defer local.Close()
			source = local
		}
		var members []api.Member
		if verb == "remove" {
			members, err = source.RemoveMember(ctx, args[1])
		} else {
			members, err = source.Members(ctx)
		}
		if err != nil {
			return err
		}
		return printMembers(members, *asJSON)
	}
}

func printMembers(members []api.Member, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(members)
	}
	table := newTable()
	fmt.Fprintln(table, "ADDRESS\tSTATE\tVERSION\tNOTE")
	for _, member := range members {
		state := "unhealthy"
		if member.Leader {
			state = "leader"
		} else if member.Healthy {
			state = "healthy"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", api.Printable(member.Address), state, api.Printable(member.Version), api.Printable(member.Note))
	}
	return table.Flush()
}

func resetMembers(ctx context.Context, stateDir string) error {
	if _, err := os.Stat(stateDir); err != nil {
		return fmt.Errorf("%w; name the member's directory with --state-dir", err)
	}
	dir, err := statedir.OpenDir(stateDir, "")
	if err != nil {
		return err
	}
	defer dir.Close()
	hasData, err := member.AskReset(ctx, statedir.Unlocked(stateDir))
	if err != nil {
		return err
	}
	if hasData {
		fmt.Println("Start this host: it becomes the only member, and the others join it. Counters are frozen until the fleet has refilled it.")
	} else {
		fmt.Println("This member has no data, and has now forgotten the others. Start it: a new etcd is founded once every address of --join answers.")
	}
	return nil
}

func printEtcdctlSettings(ctx context.Context, flags *builtInFlags, dir string) error {
	builtIn, err := flags.parse()
	if err != nil {
		return err
	} else if builtIn == nil || dir == "" {
		return usagef("members env needs --join, --key-file and --dir")
	}
	directory, err := builtIn.Directory(nil)
	if err == nil {
		err = directory.Refresh(ctx)
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return err
	}
	credentials, err := builtIn.Keys.Issue("")
	if err == nil {
		err = credentials.Write(dir)
	}
	if err != nil {
		return err
	}
	for _, setting := range [][2]string{
		{"ENDPOINTS", strings.Join(directory.Endpoints(), ",")}, {"CACERT", filepath.Join(dir, clusterkey.AuthorityFile)},
		{"CERT", filepath.Join(dir, clusterkey.CertificateFile)}, {"KEY", filepath.Join(dir, clusterkey.KeyFile)},
	} {
		fmt.Printf("export ETCDCTL_%s='%s'\n", setting[0], strings.ReplaceAll(setting[1], "'", `'\''`))
	}
	return nil
}
