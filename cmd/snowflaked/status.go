package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
)

func newTable() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0) }

func defineStatus(flags *pflag.FlagSet) action {
	socket, asJSON := defineSocket(flags), jsonFlag(flags)
	return func(ctx context.Context, _ []string) error {
		status, err := socket.status(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			err = json.NewEncoder(os.Stdout).Encode(status)
		} else {
			err = printStatus(status)
		}
		if err == nil && status.State == api.Refusing {
			return reportedError{errors.New(status.Reason)}
		}
		return err
	}
}

func printStatus(status api.Status) error {
	fmt.Println(status.Verdict())
	for _, warning := range status.Warnings {
		fmt.Println("warning:", api.Printable(warning))
	}
	table := newTable()
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(table, "  %s\t%s\n", name, api.Printable(value))
		}
	}
	row("slots", status.SlotList())
	if until := status.ReservedUntil; until != nil {
		row("reserved until", fmt.Sprintf("%s (%s from now)", api.FormatTime(*until), time.Until(*until).Round(time.Second)))
	}
	if status.LastIssued != nil {
		row("last issued", api.FormatTime(*status.LastIssued))
	}
	if !status.Layout.IsZero() {
		row("layout", status.Layout.String())
	}
	if count := status.Members; count != nil && count.Voters > 0 {
		row("members", fmt.Sprintf("%d of %d healthy", count.Healthy, count.Voters))
	}
	row("backups", api.DescribeBackups(status.Backups, time.Now()))
	row("cluster id", status.ClusterID)
	row("state directory", status.StateDir)
	row("version", status.Version)
	return table.Flush()
}
