package health

import (
	"fmt"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// CountersClosed returns why a cluster's counters cannot be trusted, or not yet. It returns nil if they can.
func CountersClosed(cluster record.ClusterView) Refusal {
	switch {
	case cluster.Era.Frozen != nil:
		return Frozen{cluster.Era.Frozen.Public(), cluster.Refilling() && cluster.Era.Frozen.Refilled}
	case cluster.Settling:
		return CountersSettling{}
	}
	return nil
}

// FreezeCause returns the words that are stored with a freeze for another reason than a loss.
// detail is the operator's note, or where the numbers are from.
func FreezeCause(reason record.Reason, detail string) string {
	switch {
	case reason == record.Filling:
		return "it is being filled from an export of " + detail
	case reason == record.OldData:
		return "it has numbers from " + detail + ", which may have handed out more since"
	case detail != "":
		return "frozen by an operator: " + detail
	}
	return "frozen by an operator"
}

// moveRemedy does not offer a thaw, after which both clusters would hand out the same numbers.
const moveRemedy = "the fleet is moving to another cluster, so restart this daemon with that one's --join or --etcd, and --cluster-id"

// Frozen is a cluster whose counters are stopped.
type Frozen struct {
	*api.Freeze
	// Wanting is set once a refill has found that something may be missing. A view shows that, and not the gaps.
	Wanting bool
}

func (c Frozen) String() string {
	var remedy string
	switch {
	case c.Moving:
		remedy = moveRemedy
	case c.Gaps != nil || c.Wanting:
		remedy = "something may be missing, so run snowflaked thaw, which says what"
	case c.EndsByItself:
		remedy = "the fleet refills etcd and goes on by itself if nothing can be missing, and snowflaked thaw says if something is"
	case c.LostHistory:
		remedy = "choose N above what any one counter can have gained in the lost time, then run: snowflaked thaw --skip N"
	default:
		remedy = "to end the freeze run: snowflaked thaw"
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

// OthersImporting is a host that waits for members to bring their standalone numbers into the cluster.
type OthersImporting struct {
	// Members is empty while the host has heard from none.
	Members string
}

func (c OthersImporting) String() string {
	if c.Members == "" {
		return "this host serves no counter or sequence until a member has answered on its second port; see: snowflaked members"
	}
	return fmt.Sprintf("no host serves a counter or sequence until %s has imported those from its time alone; see its status", c.Members)
}

// Code implements Refusal.
func (OthersImporting) Code() api.Code { return api.Unavailable }

// PuttingBack is a host that has yet to put back what it knew before a loss.
type PuttingBack struct{}

func (PuttingBack) String() string {
	return "nothing was applied: this host is putting back what it knew before etcd lost history; retry shortly"
}

// Code implements Refusal.
func (PuttingBack) Code() api.Code { return api.Unavailable }

// PassesSoon reports whether a command should wait for a refusal to end, which may be nil.
func PassesSoon(refusal Refusal) bool {
	return refusal == AwaitingBackup{} || refusal == PuttingBack{} || refusal == OthersImporting{}
}
