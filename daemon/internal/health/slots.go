package health

import (
	"fmt"
	"time"

	"snowflaked/api"
)

// NoSlot is a host without a claim.
type NoSlot struct{ Because Condition }

func (c NoSlot) String() string {
	return "this host has no slot: " + orRenewing(c.Because)
}

// Code implements Refusal.
func (NoSlot) Code() api.Code { return api.NoSlot }

func (c NoSlot) subCause() string { return cause(c.Because) }

// ReservationEnded is a host whose claims have all run out.
type ReservationEnded struct {
	AtMs    int64
	Because Condition
}

func (c ReservationEnded) String() string {
	return fmt.Sprintf("the reservation ran out at %s: %s", formatMs(c.AtMs), orRenewing(c.Because))
}

// Code implements Refusal.
func (ReservationEnded) Code() api.Code { return api.NoSlot }

func (c ReservationEnded) subCause() string { return cause(c.Because) }

func orRenewing(because Condition) string {
	if because == nil {
		return "it is being renewed; retry shortly"
	}
	return because.String()
}

// Starting is a daemon that has not looked at its claims yet.
type Starting struct{}

func (Starting) String() string {
	return "the daemon is starting"
}

// Stopping is a daemon that has issued its last ID.
type Stopping struct{}

func (Stopping) String() string {
	return "the daemon is stopping; connect again once it is back"
}

// Code implements Refusal.
func (Stopping) Code() api.Code { return api.NoSlot }

// Backlog is more waiting orders than can be served within Limit.
type Backlog struct{ Wait, Limit time.Duration }

func (c Backlog) String() string {
	return fmt.Sprintf("the requests ahead of this one take %s to serve, and the limit is %s; ask for fewer IDs, or raise --slots", c.Wait.Round(time.Millisecond), c.Limit)
}

// Code implements Refusal.
func (Backlog) Code() api.Code { return api.Unavailable }

func (c Backlog) lasts() time.Duration {
	return (c.Wait - c.Limit).Truncate(time.Millisecond) + time.Millisecond
}

// LeaseLost is a claim whose slot key is not under a lease of this process.
type LeaseLost struct{}

func (LeaseLost) String() string {
	return "the slot's lease was lost; registering again"
}

// RacesLost is a round in which every bid went to another host.
type RacesLost struct{}

func (RacesLost) String() string {
	return "other hosts won the races for free slots; trying again"
}

// SlotTaken is a host whose only possible slot is not free. FreeAt is zero if that will not change by itself.
type SlotTaken struct {
	Slot     api.Slot
	Host     string
	Reserved bool
	FreeAt   time.Time
}

func (c SlotTaken) String() string {
	return fmt.Sprintf("slot %s is taken by %q; %s", c.Slot, c.Host, remedyForFull(c.Reserved, c.FreeAt))
}

// PoolFull is a host that finds none of its possible slots free.
type PoolFull struct {
	Pool                       string
	Size, Live, Reserved, Held int
	Have, Want                 int
	FreeAt                     time.Time
}

func (c PoolFull) String() string {
	var progress string
	if c.Have > 0 {
		progress = fmt.Sprintf("only %d of %d slots are held: ", c.Have, c.Want)
	}
	return fmt.Sprintf("%sall %d slots of %s are taken (%d live, %d reserved, %d held); %s",
		progress, c.Size, c.Pool, c.Live, c.Reserved, c.Held, remedyForFull(c.Reserved > 0, c.FreeAt))
}

func remedyForFull(reserved bool, freeAt time.Time) string {
	switch {
	case !freeAt.IsZero():
		return fmt.Sprintf("wait until %s, or change --worker or --datacenter", api.FormatTime(freeAt))
	case reserved: // by a lease, for a host that a refill has not heard
		return "wait for up to one --reserve, or change --worker or --datacenter"
	}
	return "stop a daemon, or change --worker or --datacenter (see: snowflaked slots)"
}

// Settling is a cluster that admits no new claim. Freeze is nil if that is only because its record is new.
type Settling struct{ Freeze *api.Freeze }

func (c Settling) String() string {
	switch {
	case c.Freeze == nil:
		return "the cluster record is new, so for one lease period only returning daemons are admitted; wait a few seconds"
	case c.Freeze.Moving:
		return fmt.Sprintf("the cluster is frozen (%s), and admits no daemon; %s", c.Freeze.Cause, moveRemedy)
	case c.Freeze.LostHistory:
		return fmt.Sprintf("etcd has lost history (%s), so only returning daemons are admitted until the fleet has refilled it "+
			"or the longest --reserve has passed; wait, or run snowflaked thaw to see what is missing", c.Freeze.Cause)
	}
	return fmt.Sprintf("the cluster is frozen (%s), and only returning daemons are admitted; to end that, run: snowflaked thaw", c.Freeze.Cause)
}

func (c Settling) subCause() string { return fmt.Sprint(c.Freeze != nil) }
