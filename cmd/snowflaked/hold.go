package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/daemon/exportfile"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// holdFlags is what hold, unhold and sql share.
type holdFlags struct {
	where  *operatorFlags
	ranges rangeFlags
	above  api.ID
	// onlyOne refuses ranges of more than one slot.
	onlyOne bool
}

func defineHoldFlags(flags *pflag.FlagSet) *holdFlags {
	h := &holdFlags{}
	flags.StringVar(&h.ranges.datacenter, "datacenter", "", "datacenter `numbers`, such as 1 or 0-3,7 (default: all)")
	flags.StringVar(&h.ranges.worker, "worker", "", "worker `numbers` (default: all)")
	h.where = defineOperator(flags)
	return h
}

func (h *holdFlags) slots() api.SlotRanges {
	return api.SlotRanges{Datacenters: h.ranges.datacenter, Workers: h.ranges.worker}
}

var errNoSlotsNamed = usagef("name the slots with --datacenter, --worker or both")

// fit refuses the flags that mean nothing in a layout.
func (h *holdFlags) fit(layout api.Layout) error {
	datacenters, workers, err := h.ranges.parse()
	if err != nil {
		return err
	}
	if _, err := layout.Decode(h.above); err != nil {
		return usagef("--above: %w", err)
	}
	pool, err := record.NewPool(layout, datacenters, workers)
	if err == nil && h.onlyOne && pool.Size() > 1 {
		return usagef("%s is %d slots; name one, with --datacenter and --worker", pool, pool.Size())
	}
	return asUsage(err)
}

// use calls act on the cluster, straight or through the daemon.
func (h *holdFlags) use(ctx context.Context, act func(context.Context, operator) error) error {
	// Each slot is a write, and a request may name 65,536.
	const limit = 30 * time.Minute
	if _, _, err := h.ranges.parse(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	h.where.fit = h.fit
	return h.where.use(ctx, func(cluster operator) error { return act(ctx, cluster) })
}

func (h *holdFlags) hold(ctx context.Context, request api.HoldRequest) (held api.Held, err error) {
	const maxNoteBytes = 512
	if h.ranges == (rangeFlags{}) {
		return held, errNoSlotsNamed
	} else if len(request.Note) > maxNoteBytes {
		return held, usagef("--note is limited to %d bytes", maxNoteBytes)
	}
	request.SlotRanges = h.slots()
	request.Host, _ = os.Hostname() // only for people to read
	err = h.use(ctx, func(ctx context.Context, cluster operator) error {
		held, err = cluster.Hold(ctx, request)
		return err
	})
	warnIfUnconfirmed(held.Unconfirmed)
	return held, err
}

func defineHold(flags *pflag.FlagSet) action {
	note := flags.String("note", "held by an operator", "`text` that says who uses the slots")
	h, layoutFlags := defineHoldFlags(flags), defineLayout(flags, "the cluster's")
	return func(ctx context.Context, _ []string) error {
		layout, err := layoutFlags.parseForIssuing()
		if err != nil {
			return err
		}
		// Slots have to be fenced off before the first daemon can take one of them.
		h.where.create = func(store *registry.Registry) error {
			layout := cmp.Or(layout, api.DefaultLayout())
			if err := h.fit(layout); err != nil {
				return err
			}
			return createCluster(ctx, store, layout, daemon.DefaultLeaseTTL)
		}
		held, err := h.hold(ctx, api.HoldRequest{Layout: layout, Note: *note})
		if err == nil {
			_, err = fmt.Printf("holding %d slot(s)\n", held.Count)
		}
		return err
	}
}

func defineUnhold(flags *pflag.FlagSet) action {
	above := flags.String("above", "", "keep the slots taken until after the time of this `ID`, the highest that their generator made")
	moved := flags.Bool("moved", false, "give back the slots that hosts have left, going by an export of their old cluster on standard input")
	imported := flags.Bool("imported", false, "give back every slot that import held, once the other cluster's hosts have all stopped")
	h := defineHoldFlags(flags)
	return func(ctx context.Context, _ []string) (err error) {
		switch {
		case *moved && (*above != "" || *imported):
			return usagef("--moved takes its slots and times from the export; drop --above and --imported")
		case *moved:
			return h.unholdMoved(ctx)
		case h.ranges == rangeFlags{} && !*imported:
			return errNoSlotsNamed
		case *above != "":
			if h.above, err = api.ParseID(strings.TrimSpace(*above)); err != nil {
				return usagef("--above: %w", err)
			}
		}
		return h.use(ctx, func(ctx context.Context, cluster operator) error {
			done, err := cluster.Unhold(ctx, api.UnholdRequest{SlotRanges: h.slots(), Above: h.above, Imported: *imported})
			if err == nil {
				_, err = fmt.Printf("gave back %d slot(s), which stay taken until %s (%s from now)\n",
					done.Count, api.FormatTime(done.FreeAt), time.Until(done.FreeAt).Round(time.Second))
			}
			return err
		})
	}
}

func (h *holdFlags) unholdMoved(ctx context.Context) error {
	source, file, err := readExport("unhold --moved")
	if err != nil {
		return err
	}
	if !source.Moving {
		return errors.New("standard input is not an export of a cluster under freeze --moving, the only kind whose free slots stay free")
	}
	marks, err := exportfile.ReadMarks(file)
	if err != nil {
		return err
	}
	request := api.UnholdRequest{SlotRanges: h.slots(), MovedFrom: source.ClusterID}
	for _, mark := range marks {
		if !mark.InUse {
			request.Left = append(request.Left, api.LeftSlot{Slot: *mark.Slot, Until: mark.Until})
		}
	}
	err = h.use(ctx, func(ctx context.Context, cluster operator) error {
		done, err := unholdInParts(ctx, cluster, request)
		if err != nil {
			return err
		}
		text := fmt.Appendf(nil, "gave back %d slot(s); %d still held for the old cluster\n", done.Count, len(done.Staying))
		for _, slot := range done.Staying {
			text = fmt.Appendf(text, "  %s\t%s\n", slot.Slot, api.Printable(slot.Host))
		}
		_, err = os.Stdout.Write(text)
		return err
	})
	if err == nil {
		_, err = io.Copy(io.Discard, file) // or the export would die of a broken pipe
	}
	return err
}

// unholdInParts sends request.Left in parts that each fit one request to the daemon.
func unholdInParts(ctx context.Context, cluster operator, request api.UnholdRequest) (total api.Unheld, _ error) {
	const slotsInAPart = 500
	for rest := request.Left; ; {
		n := min(len(rest), slotsInAPart)
		request.Left, rest = rest[:n], rest[n:]
		done, err := cluster.Unhold(ctx, request)
		total.Count, total.Staying = total.Count+done.Count, done.Staying
		if err != nil || len(rest) == 0 || len(done.Staying) == 0 {
			return total, err
		}
	}
}
