package health

import (
	"fmt"

	"snowflaked/api"
)

// StorageFailed is a state that cannot be written.
type StorageFailed struct{ Err error }

func (c StorageFailed) String() string {
	return fmt.Sprintf("cannot write the state file (%v); free or repair its disk, and issuing resumes", c.Err)
}

// Code implements Refusal.
func (StorageFailed) Code() api.Code { return api.Storage }

// FlushesStalled is a disk that has not finished a write in time.
type FlushesStalled struct{}

func (FlushesStalled) String() string {
	return "flushes of the state file are stalled, so a power cut could lose the order of IDs; check its disk"
}

// NoLiveRecord is memory-backed storage that cannot be used.
type NoLiveRecord struct{ Err error }

func (c NoLiveRecord) String() string {
	return fmt.Sprintf("cannot keep a record in memory-backed storage (%v), so a snapshot of the state directory that is rolled back may go unnoticed; give --memory-dir a tmpfs", c.Err)
}
