package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/daemon/exportfile"
	"snowflaked/registry"
)

type holdFlags struct {
	etcd      *etcdFlags
	ranges    rangeFlags
	clusterID string
	imported  bool // only the slots that an import has held
}

func defineHoldFlags(flags *pflag.FlagSet) *holdFlags {
	h := &holdFlags{}
	flags.StringVar(&h.ranges.datacenter, "datacenter", "", "datacenter `numbers`, such as 1 or 0-3,7 (default: all)")
	flags.StringVar(&h.ranges.worker, "worker", "", "worker `numbers` (default: all)")
	h.etcd = defineEtcd(flags)
	clusterIDFlag(flags, &h.clusterID)
	return h
}

// withSlots calls act on the slots that the flags name. create is called if there is no cluster yet.
func (h *holdFlags) withSlots(ctx context.Context, create func(*registry.Registry) error, act func(*registry.Registry, registry.ClusterView, []registry.SlotView) error) error {
	datacenters, workers, err := h.ranges.parse()
	switch {
	case err != nil:
		return err
	case h.ranges == rangeFlags{} && !h.imported:
		return usagef("name the slots with --datacenter, --worker or both")
	case h.etcd.urls == "":
		return usagef("name the cluster with --etcd; a standalone daemon is kept out of slots by its own --worker")
	}
	cluster, err := h.etcd.open()
	if err != nil {
		return err
	}
	defer cluster.Close()
	snapshot, err := cluster.ListSlots(ctx)
	if err == nil {
		err = snapshot.Cluster.CheckID(h.clusterID, cluster.Name())
	}
	if err == nil && !snapshot.Cluster.Version.Exists() {
		if err = create(cluster); err == nil {
			snapshot, err = cluster.ListSlots(ctx)
		}
	}
	if err != nil {
		return err
	}
	views, err := snapshot.Select(datacenters, workers)
	if h.imported {
		views, err = snapshot.SelectImported(datacenters, workers)
	}
	if err != nil {
		return asUsage(err)
	}
	return act(cluster, snapshot.Cluster, views)
}

func defineHold(flags *pflag.FlagSet) action {
	note := flags.String("note", "held by an operator", "`text` that says who uses the slots")
	h, layoutFlags := defineHoldFlags(flags), defineLayout(flags, "the cluster's")
	return func(ctx context.Context, _ []string) error {
		const maxNoteBytes = 512
		layout, err := layoutFlags.parseForIssuing()
		if err != nil {
			return err
		} else if len(*note) > maxNoteBytes {
			return usagef("--note is limited to %d bytes", maxNoteBytes)
		}
		// Slots have to be fenced off before the first daemon can take one of them.
		create := func(cluster *registry.Registry) error {
			layout := cmp.Or(layout, api.DefaultLayout())
			datacenters, workers, _ := h.ranges.parse() // withSlots has checked them
			if _, err := registry.NewPool(layout, datacenters, workers); err != nil {
				return asUsage(err)
			}
			return createCluster(ctx, cluster, layout, daemon.DefaultLeaseTTL)
		}
		return h.withSlots(ctx, create, func(cluster *registry.Registry, record registry.ClusterView, views []registry.SlotView) error {
			if !layout.IsZero() && layout != record.Layout {
				return fmt.Errorf("the flags give layout %s, but the cluster has layout %s; a hold protects only IDs of the same layout", layout, record.Layout)
			}
			host, _ := os.Hostname() // only for people to read
			err := cluster.Hold(ctx, record, views, registry.Holder{Host: host, Since: time.Now().UTC().Truncate(time.Millisecond), Note: *note})
			if err == nil {
				_, err = fmt.Printf("holding %d slot(s)\n", len(views))
			}
			return err
		})
	}
}

func defineUnhold(flags *pflag.FlagSet) action {
	above := flags.String("above", "", "keep the slots taken until after the time of this `ID`, the highest that their generator made")
	h := defineHoldFlags(flags)
	moved := flags.Bool("moved", false, "give back the slots that hosts have left, going by an export of their old cluster on standard input")
	flags.BoolVar(&h.imported, "imported", false, "give back every slot that import held, once the other cluster's hosts have all stopped")
	return func(ctx context.Context, _ []string) (err error) {
		if *moved && (*above != "" || h.imported) {
			return usagef("--moved takes its slots and times from the export; drop --above and --imported")
		} else if *moved {
			return h.unholdMoved(ctx)
		}
		var highest api.ID
		if *above != "" {
			if highest, err = api.ParseID(strings.TrimSpace(*above)); err != nil {
				return usagef("--above: %w", err)
			}
		}
		return h.withSlots(ctx, noCluster, func(cluster *registry.Registry, record registry.ClusterView, views []registry.SlotView) error {
			last, err := record.Layout.Decode(highest)
			if err != nil {
				return usagef("--above: %w", err)
			}
			count, freeAt, err := cluster.Unhold(ctx, record, views, time.Now(), last.Time())
			if count > 0 {
				fmt.Printf("gave back %d slot(s), which stay taken until %s (%s from now)\n", count, api.FormatTime(freeAt), time.Until(freeAt).Round(time.Second))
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
	h.imported = true
	err = h.withSlots(ctx, noCluster, func(store *registry.Registry, cluster registry.ClusterView, views []registry.SlotView) error {
		if source.ClusterID == cluster.ID {
			return errors.New("the export is of this same cluster; give export the old --etcd, and unhold the new one")
		}
		// Listing nothing would tell the operator that the move is complete.
		fromSource := func(view registry.SlotView) bool { return view.Hold().Cluster == source.ClusterID }
		if len(views) > 0 && !slices.ContainsFunc(views, fromSource) {
			return fmt.Errorf("slots are held for cluster %s, but the export is of cluster %s", api.Printable(views[0].Hold().Cluster), api.Printable(source.ClusterID))
		}
		count, staying, err := daemon.UnholdMoved(ctx, store, cluster, views, source.ClusterID, marks)
		if err != nil {
			return err
		}
		text := fmt.Appendf(nil, "gave back %d slot(s); %d still held for the old cluster\n", count, len(staying))
		for _, view := range staying {
			text = fmt.Appendf(text, "  %s\t%s\n", view.Slot, api.Printable(view.Holder.Host))
		}
		_, err = os.Stdout.Write(text)
		return err
	})
	if err == nil {
		_, err = io.Copy(io.Discard, file) // or the export would die of a broken pipe
	}
	return err
}
