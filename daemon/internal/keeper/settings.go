package keeper

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

const (
	// MaxSlots keeps the read of a host's slots within one etcd transaction.
	MaxSlots = 32

	defaultReserve = 10 * time.Minute
	// A host with no other slot to go to has to wait out its reservation after a power cut.
	pinnedReserve = 2 * time.Minute
)

// Settings is the operator's choices.
type Settings struct {
	// Layout, if zero, is the stored one, or the cluster's, or the default.
	Layout               api.Layout
	Datacenters, Workers record.Ranges
	// WorkerAddress, if valid, gives the worker number in its low bits.
	WorkerAddress netip.Addr
	Slots         int
	ClusterID     string
	// AwaitImport keeps a host with no cluster from creating one.
	AwaitImport bool
	// Reserve, if zero, is chosen to suit the ranges.
	Reserve  time.Duration
	LeaseTTL time.Duration
}

// plan is the settings applied to a layout.
type plan struct {
	layout  api.Layout
	pool    record.Pool
	reserve time.Duration
}

// SettingsError means that the settings do not fit the layout.
type SettingsError struct{ error }

// Check returns a SettingsError if the settings do not fit their own layout.
func (s Settings) Check() error {
	if s.Layout.IsZero() {
		return nil
	}
	_, err := s.planFor(s.Layout)
	return err
}

func (s Settings) planFor(layout api.Layout) (plan, error) {
	if s.WorkerAddress.IsValid() {
		address := s.WorkerAddress.As16()
		worker := int(binary.BigEndian.Uint32(address[12:])) % layout.Workers()
		s.Workers = record.Ranges{{Low: worker, High: worker}}
	}
	pool, err := record.NewPool(layout, s.Datacenters, s.Workers)
	switch {
	case err != nil:
	case s.Slots > 1 && layout.Step() != 1:
		err = fmt.Errorf("--slots needs a layout whose low field is the sequence, or IDs would not increase; this is %s", layout)
	case s.Slots > pool.Size():
		err = fmt.Errorf("--slots %d is more than the %d allowed by %s; widen --worker or lower --slots", s.Slots, pool.Size(), pool)
	}
	if err != nil {
		return plan{}, SettingsError{err}
	}
	switch {
	case s.Reserve != 0:
	case pool.Size() == s.Slots:
		s.Reserve = pinnedReserve
	default:
		s.Reserve = defaultReserve
	}
	return plan{layout: layout, pool: pool, reserve: s.Reserve}, nil
}
