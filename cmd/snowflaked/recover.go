package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/systemd"
)

func defineRecover(flags *pflag.FlagSet) action {
	var stateDir string
	stateDirFlag(flags, &stateDir)
	return func(context.Context, []string) error {
		if _, err := os.Stat(stateDir); err != nil {
			return fmt.Errorf("nothing to recover: %w; name the daemon's --state-dir (the system service's is %s)", err, systemd.StateDir)
		}
		dir, err := statedir.OpenDir(stateDir, "")
		if errors.Is(err, statedir.ErrLocked) {
			return fmt.Errorf("a daemon is running on %s; stop it first (systemctl stop snowflaked.socket snowflaked.service)", stateDir)
		} else if err != nil {
			return err
		}
		defer dir.Close()
		lastMs, err := statedir.Recover(dir)
		if err != nil {
			return err
		}
		last := "none was readable"
		if lastMs > 0 {
			last = api.FormatTime(time.UnixMilli(lastMs))
		}
		_, err = fmt.Printf(`Dropped the last issued time (%s) and the claim in %s.
Order is lost once: the next IDs may be lower than earlier ones. They are still unique.
The old slot stays reserved as far as it was used, so the next start takes another.
If the flags pin this host to one slot, change --worker before you start it.
The next start may also join another cluster, if the flags lead to one.
`, last, stateDir)
		return err
	}
}
