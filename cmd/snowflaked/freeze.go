package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
)

func defineFreeze(flags *pflag.FlagSet) action {
	note := flags.String("note", "", "`text` that says why, for everyone who is refused")
	moving := flags.Bool("moving", false, "also let no daemon take a slot, as the hosts are moving to another cluster")
	where := defineOperator(flags)
	return func(ctx context.Context, _ []string) error {
		return where.use(ctx, func(cluster operator) error {
			freeze, err := cluster.Freeze(ctx, *note, *moving)
			if err != nil {
				return err
			}
			fmt.Printf("counters and new blocks of sequences are frozen since %s (%s)\n", api.FormatTime(freeze.Since), api.Printable(freeze.Cause))
			warnIfUnconfirmed(freeze.Unconfirmed)
			next := "IDs go on; to end the freeze run: snowflaked thaw"
			if freeze.Moving {
				next = "IDs go on, but no daemon can take a slot in this cluster, not even after a restart; next run: snowflaked export --etcd OLD | snowflaked import --etcd NEW"
			}
			_, err = fmt.Println(next)
			return err
		})
	}
}

func defineThaw(flags *pflag.FlagSet) action {
	skipText := flags.String("skip", "", "`number` to add to every counter and sequence, to cover what is missing (default: thaw only if nothing can be)")
	pattern := flags.String("match", "", "add the skip only to the names that match this Redis `pattern`, and leave the freeze on")
	cancelMove := flags.Bool("cancel-move", false, "thaw after freeze --moving, which is safe only while no host uses the new cluster")
	asJSON, where := jsonFlag(flags), defineOperator(flags)
	return func(ctx context.Context, _ []string) error {
		// Millions of counters take minutes.
		const limit = time.Hour
		request := api.ThawRequest{Match: *pattern, CancelMove: *cancelMove}
		if *skipText != "" {
			skip, err := strconv.ParseInt(strings.TrimSpace(*skipText), 10, 64)
			if request.Skip = &skip; err != nil || skip < 0 {
				return usagef("--skip: %q is not a whole number from 0 up, written with digits only", *skipText)
			}
		} else if *pattern != "" {
			return usagef("--match needs --skip N; with 0 the names are exempt from a later skip")
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return where.use(ctx, func(cluster operator) error {
			thawed, err := cluster.EndFreeze(ctx, request)
			switch {
			case err != nil:
				return err
			case *asJSON:
				err = json.NewEncoder(os.Stdout).Encode(thawed)
			default:
				_, err = fmt.Print(describeThaw(thawed, request))
			}
			if err == nil && thawed.StillFrozen && request.Skip == nil {
				return reportedError{errors.New("something may be missing")}
			}
			return err
		})
	}
}

func describeThaw(thawed api.Thawed, request api.ThawRequest) string {
	switch {
	case thawed.Healed:
		return "the fleet has refilled etcd and the freeze has ended by itself; nothing was missing, so nothing was added\n"
	case request.Skip == nil && thawed.StillFrozen:
		return "still frozen, as something may be missing; nothing was changed\n" + describeGaps(*thawed.Gaps) +
			"bring those hosts back, or raise the names with snowflaked import, or choose N above what any one name can have gained; then run: snowflaked thaw --skip N\n"
	case request.Skip == nil:
		return "thawed: nothing was missing\n"
	}
	state := "thawed"
	if thawed.StillFrozen {
		state = "still frozen until a thaw without --match"
	}
	text := fmt.Sprintf("%s: added %d to %d counter(s) and %d sequence(s)\n", state, *request.Skip, thawed.Counters, thawed.Sequences)
	if thawed.Persisted > 0 {
		text += fmt.Sprintf("removed the expiry of %d counter(s), as the lost time may have extended it\n", thawed.Persisted)
	}
	if len(thawed.Unheard) > 0 {
		text += "only the skip covers the last writes of: " + api.Printable(strings.Join(thawed.Unheard, ", ")) + "\n"
	}
	return text
}

func describeGaps(gaps api.Gaps) string {
	var text strings.Builder
	switch until := gaps.CompleteUntil; {
	case until == nil:
		text.WriteString("  no host has a backup, so anything after the snapshot or export may be missing\n")
	case gaps.Qualifies && gaps.Survivor:
		fmt.Fprintf(&text, "  the data is complete up to %s, when a surviving member lost its quorum; if the others served without it, "+
			"anything after that may be missing, and otherwise only these hosts' last seconds\n", api.FormatTime(*until))
	case gaps.Qualifies:
		fmt.Fprintf(&text, "  the data is complete up to %s, when etcd was lost; only these hosts' last seconds may be missing\n", api.FormatTime(*until))
	default:
		fmt.Fprintf(&text, "  the data is complete up to %s, when the newest backup ended; hosts may have counted for any time after that\n", api.FormatTime(*until))
	}
	if len(gaps.Missing) > 0 {
		fmt.Fprintf(&text, "  missing: %s\n", api.Printable(strings.Join(gaps.Missing, ", ")))
	}
	if len(gaps.Forgotten) > 0 {
		fmt.Fprintf(&text, "  have forgotten: %s\n", api.Printable(strings.Join(gaps.Forgotten, ", ")))
	}
	for _, gain := range gaps.Busiest {
		kind := "counter"
		if gain.Sequence {
			kind = "sequence"
		}
		fmt.Fprintf(&text, "  in the backup's last minute, %s %q gained %d\n", kind, gain.Name, gain.By)
	}
	return text.String()
}
