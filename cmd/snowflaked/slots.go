package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/cmd/internal/fleetview"
)

func defineSlots(flags *pflag.FlagSet) action {
	socket, asJSON, etcd := defineSocket(flags), jsonFlag(flags), defineEtcd(flags)
	return func(ctx context.Context, _ []string) error {
		fleet, err := readFleet(ctx, socket, etcd)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return json.NewEncoder(os.Stdout).Encode(fleet.Rows())
		case fleet.Layout.IsZero():
			_, err := fmt.Println("no daemon has joined under this prefix yet")
			return err
		}
		return fleetview.Write(os.Stdout, fleet)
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
	return direct.ReadFleet(ctx, time.Now())
}
