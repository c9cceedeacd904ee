package health

import (
	"fmt"

	"snowflaked/api"
)

// CountersClosed returns why a cluster's counters cannot be trusted, or not yet. It returns nil if they can.
func CountersClosed(freeze *api.Freeze, settling bool) Refusal {
	switch {
	case freeze != nil:
		return Frozen{freeze}
	case settling:
		return CountersSettling{}
	}
	return nil
}

// moveRemedy does not offer a thaw, after which both clusters would hand out the same numbers.
const moveRemedy = "the fleet is moving to another cluster, so restart this daemon with that one's --etcd and --cluster-id"

// Frozen is a cluster whose counters wait for an operator.
type Frozen struct{ *api.Freeze }

func (c Frozen) String() string {
	remedy := "to end the freeze run: snowflaked thaw --skip N, with N = 0 if no numbers were lost"
	if c.Moving {
		remedy = moveRemedy
	} else if c.LostHistory {
		remedy = "choose N above what any one counter can have gained in the lost time, then run: snowflaked thaw --skip N"
	}
	return fmt.Sprintf("counters and sequences are frozen since %s (%s); %s", api.FormatTime(c.Since), api.Printable(c.Cause), remedy)
}

// Code implements Refusal.
func (Frozen) Code() api.Code { return api.Frozen }

// CountersSettling is a new cluster record, which may stand where etcd has lost an older one.
type CountersSettling struct{}

func (CountersSettling) String() string {
	return "nothing was applied: the cluster record is new, and for one lease period counters wait for hosts that may know of earlier values; try again in a few seconds"
}

// Code implements Refusal.
func (CountersSettling) Code() api.Code { return api.Unavailable }

// Importing is a host that has yet to bring its standalone numbers into the cluster.
type Importing struct {
	// Err is why the last attempt failed, if one has.
	Err error
}

func (c Importing) String() string {
	const what = "this host serves no counter or sequence until it has imported those from its time alone"
	if c.Err == nil {
		return what + "; retry shortly"
	}
	return fmt.Sprintf("%s, and that failed: %v; it keeps trying, unless you give them up by deleting etcd/ in its state directory", what, c.Err)
}

// Code implements Refusal.
func (Importing) Code() api.Code { return api.Unavailable }
