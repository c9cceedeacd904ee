package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
)

func defineSlots(flags *pflag.FlagSet) action {
	socket, asJSON, etcd := defineSocket(flags), jsonFlag(flags), defineEtcd(flags)
	return func(ctx context.Context, _ []string) error {
		fleet, err := readFleet(ctx, socket, etcd)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return json.NewEncoder(os.Stdout).Encode(fleet.Slots)
		case fleet.Layout.IsZero():
			_, err := fmt.Println("no daemon has joined under this prefix yet")
			return err
		}
		return printFleet(fleet)
	}
}

func readFleet(ctx context.Context, socket *socketFlag, etcd *etcdFlags) (api.Fleet, error) {
	direct, err := etcd.open()
	if err != nil {
		return api.Fleet{}, err
	}
	if direct == nil {
		daemon := socket.client(once)
		defer daemon.Close()
		return daemon.Fleet(ctx)
	}
	defer direct.Close()
	snapshot, err := direct.ListSlots(ctx)
	return snapshot.Fleet(time.Now()), err
}

func stateOf(slot api.SlotInfo) (state string, symbol byte) {
	switch {
	case slot.Live:
		return "live", '#'
	case slot.Held:
		return "held", 'H'
	}
	return "reserved", 'r'
}

func printFleet(fleet api.Fleet) error {
	moment := func(t *time.Time) string {
		if t == nil {
			return "-"
		}
		return t.UTC().Format(time.RFC3339)
	}
	counts := map[string]int{}
	var table strings.Builder
	table.WriteString("DATACENTER\tWORKER\tSTATE\tHOST\tVERSION\tSINCE\tUNTIL\tNOTE\n")
	for _, slot := range fleet.Slots {
		state, _ := stateOf(slot)
		counts[state]++
		fmt.Fprintf(&table, "%d\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", slot.Datacenter, slot.Worker, state, api.Printable(cmp.Or(slot.Host, "-")),
			api.Printable(cmp.Or(slot.Version, "-")), moment(slot.Since), moment(slot.Until), api.Printable(cmp.Or(slot.Note, "-")))
	}
	out := newTable()
	fmt.Fprintf(out, "%s\n%s\n%d live (#), %d reserved (r), %d held (H), %d free (.)\n", table.String(), fleetMap(fleet),
		counts["live"], counts["reserved"], counts["held"], fleet.Free())
	return out.Flush()
}

// fleetMap draws a row of workers for each datacenter, leaving out rows with no slot in use.
func fleetMap(fleet api.Fleet) string {
	const maxWidth, group = 64, 8
	width := min(fleet.Layout.Workers(), maxWidth)
	rows := map[api.Slot][]byte{}
	for _, slot := range fleet.Slots {
		first := api.Slot{Datacenter: slot.Datacenter, Worker: slot.Worker / width * width}
		if rows[first] == nil {
			rows[first] = slices.Repeat([]byte{'.'}, width)
		}
		_, rows[first][slot.Worker%width] = stateOf(slot)
	}
	var text strings.Builder
	for _, first := range slices.SortedFunc(maps.Keys(rows), api.Slot.Compare) {
		fmt.Fprintf(&text, "datacenter %d\tworkers %d-%d\t%s\n", first.Datacenter, first.Worker, first.Worker+width-1,
			bytes.Join(slices.Collect(slices.Chunk(rows[first], group)), []byte{' '}))
	}
	return text.String()
}
