// Package fleetview prints a fleet for the engineer on call: a verdict, then its hosts, worst first.
package fleetview

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"snowflaked/api"
)

// condition is how a row is. The worst comes first.
type condition int

const (
	refusing condition = iota
	silent
	degraded
	clockOff
	warning
	unreported
	serving
	reserved
	held
)

func conditionOf(row api.FleetRow) condition {
	switch {
	case row.State == api.Refusing:
		return refusing
	case row.Silent:
		return silent
	case row.State == api.Degraded:
		return degraded
	case offsetOf(row).Abs() >= api.ClockWarningOffset:
		return clockOff
	case len(row.Warnings) > 0:
		return warning
	case row.State == api.Serving:
		return serving
	case row.Live:
		return unreported
	case row.Held:
		return held
	}
	return reserved
}

func offsetOf(row api.FleetRow) time.Duration {
	if row.ClockOffsetMs == nil {
		return 0
	}
	return time.Duration(*row.ClockOffsetMs) * time.Millisecond
}

// Write prints the verdict, the table, and a map of the slots.
func Write(w io.Writer, fleet api.Fleet) error {
	rows := fleet.Rows()
	slices.SortStableFunc(rows, func(a, b api.FleetRow) int { return cmp.Compare(conditionOf(a), conditionOf(b)) })
	var text bytes.Buffer
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "%s\n\nDATACENTER\tWORKER\tSTATE\tHOST\tVERSION\tCLOCK\tRESERVE\tSINCE\tNOTE\n", verdict(rows, fleet.Frozen != nil))
	for _, row := range rows {
		fmt.Fprintln(out, strings.Join(cells(row), "\t"))
	}
	counts := map[byte]int{}
	for _, slot := range fleet.Slots {
		counts[symbolOf(slot)]++
	}
	fmt.Fprintf(out, "\n%s\n%d live (#), %d reserved (r), %d held (H), %d free (.)\n", slotMap(fleet), counts['#'], counts['r'], counts['H'], fleet.Free())
	if len(fleet.Backups) > 0 {
		fmt.Fprintln(out, "backups:", api.DescribeBackups(fleet.Backups, time.Now()))
	}
	_ = out.Flush() // a buffer cannot fail
	_, err := text.WriteTo(w)
	return err
}

// verdict takes rows that are sorted, so that a host with several slots counts once, at its worst.
func verdict(rows []api.FleetRow, frozen bool) string {
	type daemon struct {
		host string
		pid  int
	}
	seen, counts := map[daemon]bool{}, map[condition]int{}
	for _, row := range rows {
		if c, id := conditionOf(row), (daemon{row.Host, row.PID}); c <= serving && !seen[id] {
			seen[id] = true
			counts[c]++
		}
	}
	var findings []string
	if frozen || slices.ContainsFunc(rows, func(row api.FleetRow) bool { return row.Frozen }) {
		findings = append(findings, "counters are frozen")
	}
	troubled := len(findings) > 0
	for c, words := range [...]string{
		refusing: "refusing", silent: "silent", degraded: "degraded", clockOff: "with the clock off",
		warning: "with a warning", unreported: "live but not reporting", serving: "serving",
	} {
		if count := counts[condition(c)]; count > 0 {
			findings = append(findings, fmt.Sprint(count, " ", words))
			troubled = troubled || condition(c) < unreported
		}
	}
	hosts := fmt.Sprint(len(seen), " hosts")
	if len(seen) == 1 {
		hosts = "1 host"
	}
	switch {
	case len(seen) == 0 && !troubled:
		return "no daemon is running"
	case troubled:
		return fmt.Sprintf("needs attention: %s (%s in all)", strings.Join(findings, ", "), hosts)
	case counts[unreported] > 0:
		return fmt.Sprintf("no trouble reported: %s (%s in all)", strings.Join(findings, ", "), hosts)
	}
	return "healthy: " + hosts + " serving"
}

func cells(row api.FleetRow) []string {
	var datacenter, worker, clock, reserve, since string
	if row.Datacenter != nil {
		datacenter, worker = strconv.Itoa(*row.Datacenter), strconv.Itoa(*row.Worker)
	}
	if row.ClockOffsetMs != nil {
		if clock = offsetOf(row).Round(100 * time.Millisecond).String(); !strings.HasPrefix(clock, "-") && clock != "0s" {
			clock = "+" + clock
		}
	}
	if row.Until != nil {
		reserve = (time.Duration(row.ReserveLeftMs) * time.Millisecond).Round(time.Second).String()
	}
	if row.Since != nil {
		since = row.Since.UTC().Format(time.RFC3339)
	}
	state, notes := string(row.State), slices.Concat([]string{row.Reason}, row.Warnings, []string{row.Note})
	switch conditionOf(row) {
	case silent:
		state, notes[0] = "silent", "down, or cut off from etcd and still issuing"
	case unreported:
		state, notes[0] = "live", "just started, or too old to report"
	case reserved:
		state = "reserved"
	case held:
		state = "held"
	default:
	}
	note := strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), " | ")
	cells := []string{datacenter, worker, state, row.Host, row.Version, clock, reserve, since, note}
	for n, cell := range cells {
		cells[n] = api.Printable(cmp.Or(cell, "-"))
	}
	return cells
}

func symbolOf(slot api.SlotInfo) byte {
	switch {
	case slot.Live:
		return '#'
	case slot.Held:
		return 'H'
	}
	return 'r'
}

// slotMap draws a row of workers for each datacenter, leaving out rows with no slot in use.
func slotMap(fleet api.Fleet) string {
	const maxWidth, group = 64, 8
	width := min(fleet.Layout.Workers(), maxWidth)
	rows := map[api.Slot][]byte{}
	for _, slot := range fleet.Slots {
		first := api.Slot{Datacenter: slot.Datacenter, Worker: slot.Worker / width * width}
		if rows[first] == nil {
			rows[first] = slices.Repeat([]byte{'.'}, width)
		}
		rows[first][slot.Worker%width] = symbolOf(slot)
	}
	var text strings.Builder
	for _, first := range slices.SortedFunc(maps.Keys(rows), api.Slot.Compare) {
		fmt.Fprintf(&text, "datacenter %d\tworkers %d-%d\t%s\n", first.Datacenter, first.Worker, first.Worker+width-1,
			bytes.Join(slices.Collect(slices.Chunk(rows[first], group)), []byte{' '}))
	}
	return text.String()
}
