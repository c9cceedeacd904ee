package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon/doctor"
)

func defineDoctor(flags *pflag.FlagSet) action {
	var host doctor.Host
	socket, asJSON := defineSocket(flags), jsonFlag(flags)
	stateDirFlag(flags, &host.StateDir)
	etcd, layoutFlags := defineEtcd(flags), defineLayout(flags, "the cluster's")
	clusterIDFlag(flags, &host.ClusterID)
	return func(ctx context.Context, _ []string) (err error) {
		if host.Layout, err = layoutFlags.parse(); err != nil {
			return err
		}
		if host.Etcd, err = etcd.open(); err != nil {
			return err
		} else if host.Etcd != nil {
			defer host.Etcd.Close()
		}
		host.Members = etcd.directory
		host.Daemon, host.StateDirGiven = socket.operatorOptions(once), flags.Changed("state-dir")
		findings := doctor.Examine(ctx, host)
		if *asJSON {
			err = json.NewEncoder(os.Stdout).Encode(findings)
		} else {
			table := newTable()
			for _, finding := range findings {
				if fmt.Fprintf(table, "%s\t%s\t%s\n", finding.Level, finding.Check, api.Printable(finding.Detail)); finding.Remedy != "" {
					fmt.Fprintf(table, "\t\t-> %s\n", api.Printable(finding.Remedy))
				}
			}
			err = table.Flush()
		}
		if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fail }) {
			return reportedError{errors.New("a check failed")}
		}
		return err
	}
}
