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
			next := "IDs go on; to end the freeze run: snowflaked thaw --skip N"
			if freeze.Moving {
				next = "IDs go on, but no daemon can take a slot in this cluster, not even after a restart; next run: snowflaked export --etcd OLD | snowflaked import --etcd NEW"
			}
			_, err = fmt.Println(next)
			return err
		})
	}
}

func defineThaw(flags *pflag.FlagSet) action {
	skipText := flags.String("skip", "", "`number` to add to every counter and sequence: more than any one can have gained in the lost time; required, and may be 0")
	pattern := flags.String("match", "*", "add the skip only to the names that match this Redis `pattern`")
	cancelMove := flags.Bool("cancel-move", false, "thaw after freeze --moving, which is safe only while no host uses the new cluster")
	asJSON, where := jsonFlag(flags), defineOperator(flags)
	where.admit = func(freeze *api.Freeze) error {
		if freeze != nil && freeze.Moving && !*cancelMove {
			return errors.New("this cluster is frozen for a move, and after a thaw it would hand out the same numbers as the new one; " +
				"move the remaining hosts, or if none has moved, add --cancel-move")
		}
		return nil
	}
	return func(ctx context.Context, _ []string) error {
		// Millions of counters take minutes.
		const limit = time.Hour
		if *skipText == "" {
			return usagef("thaw needs --skip N: more than any one counter or sequence can have gained in the time that etcd lost, or 0 if it lost nothing")
		}
		skip, err := strconv.ParseInt(strings.TrimSpace(*skipText), 10, 64)
		if err != nil || skip < 0 {
			return usagef("--skip: %q is not a whole number from 0 up, written with digits only", *skipText)
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return where.use(ctx, func(cluster operator) error {
			thawed, err := cluster.Thaw(ctx, skip, *pattern)
			if err != nil {
				return err
			} else if *asJSON {
				return json.NewEncoder(os.Stdout).Encode(thawed)
			}
			return printThawed(thawed, skip)
		})
	}
}

func printThawed(thawed api.Thawed, skip int64) error {
	text := fmt.Sprintf("thawed: added %d to %d counter(s) and %d sequence(s); %d host(s) had reported\n", skip, thawed.Counters, thawed.Sequences, len(thawed.Reported))
	if len(thawed.Unheard) > 0 {
		text += "not heard from, so only the skip covers what they handed out: " + api.Printable(strings.Join(thawed.Unheard, ", ")) + "\n"
	}
	_, err := fmt.Print(text)
	return err
}
