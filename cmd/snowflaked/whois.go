package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/cmd/internal/whois"
)

func defineWhois(flags *pflag.FlagSet) action {
	socket, asJSON, etcd := defineSocket(flags), jsonFlag(flags), defineEtcd(flags)
	return func(ctx context.Context, args []string) error {
		direct, err := etcd.open()
		if err != nil {
			return err
		}
		if direct != nil {
			defer direct.Close()
			snapshot, err := direct.ReadSlots(ctx, api.Layout{}, nil)
			if err != nil {
				return err
			}
			layout := snapshot.Cluster.Layout
			if layout.IsZero() {
				return noCluster(direct)
			}
			return printOrigins(layout, args, *asJSON, func(id api.Parts) (api.SlotHistory, error) { return direct.SlotHistory(ctx, layout, id.Slot) })
		}
		status, err := socket.status(ctx)
		if err != nil {
			return err
		}
		if status.Layout.IsZero() {
			return errors.New("the daemon does not know its cluster's layout yet; see snowflaked status, or use --etcd")
		}
		daemon := socket.client(once)
		defer daemon.Close()
		return printOrigins(status.Layout, args, *asJSON, func(id api.Parts) (api.SlotHistory, error) { return daemon.SlotHistory(ctx, id.ID) })
	}
}

func printOrigins(layout api.Layout, args []string, asJSON bool, read func(api.Parts) (api.SlotHistory, error)) error {
	out, fields := bufio.NewWriterSize(os.Stdout, outputBuffer), shownFields(layout.Published())
	finder := whois.New(read, time.Now)
	var failure error
	err := readIDs(layout.Published(), args, out, func(id uint64, unixMs int64) {
		if failure != nil {
			return
		}
		parts, _ := layout.Decode(api.ID(id)) // readIDs passes only IDs of the layout
		origin, err := finder.Find(parts)
		switch {
		case err != nil:
			// Said at once, since the input may never end.
			failure = reportedError{err}
			_ = out.Flush()
			fmt.Fprintln(os.Stderr, "snowflaked:", err)
			_ = os.Stdin.Close()
		case asJSON:
			line, _ := origin.MarshalJSON() // never fails
			fmt.Fprintf(out, "%s\n", line)
		default:
			line := bytes.TrimSpace(appendDecodedText(nil, id, unixMs, fields))
			fmt.Fprintf(out, "%s  host=%s\n", line, api.Printable(cmp.Or(origin.Host, "unknown")))
		}
	})
	return cmp.Or(failure, err)
}
