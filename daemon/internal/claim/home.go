package claim

import (
	"strings"

	"snowflaked/clockguard/statedir"
)

// Destination is where the flags lead.
type Destination struct {
	Where      string // the endpoints and the prefix
	Standalone bool
	WantID     string // --cluster-id
	// Consent is set after "snowflaked recover".
	Consent bool
}

// Arrival is what a host does about the cluster that it finds, or does not find.
type Arrival int

// The arrivals.
const (
	Stay     Arrival = iota // it is the directory's own cluster
	Enter                   // the directory has had no cluster, or may leave it: join this one, or create it
	Restore                 // etcd has lost the cluster record: put it back, and freeze
	Replaced                // etcd has lost the cluster, and another was made in its place: join that, and freeze
	WrongID                 // --cluster-id forbids it: exit
	Stranger                // the flags lead away from the directory's cluster: exit
)

// IsHome reports whether the flags lead where they led before. If not, no claim is used until Arrive says Stay.
func IsHome(home statedir.Home, to Destination) bool {
	samePlace := home.Where == to.Where || home.Where == "" && home.Standalone
	return samePlace && home.Standalone == to.Standalone && to.allows(home.ClusterID)
}

func (to Destination) allows(clusterID string) bool {
	return to.WantID == "" || strings.EqualFold(to.WantID, clusterID)
}

// Arrive decides on the cluster with the id foundID, which is empty if there is none.
//
// Rule 12: a state directory belongs to its cluster. Another cluster knows nothing of the marks and
// counters of the first, so it is entered only with consent. At the same place, it is evidence of a loss.
func Arrive(home statedir.Home, to Destination, foundID string) Arrival {
	lost := home.ClusterID != "" && foundID != home.ClusterID && IsHome(home, to)
	switch {
	case lost && foundID == "":
		return Restore
	case lost:
		return Replaced
	case !to.allows(foundID):
		return WrongID
	case foundID != "" && foundID == home.ClusterID && (to.Standalone || !home.Standalone):
		return Stay
	case MayLeave(home, to):
		return Enter
	}
	return Stranger
}

// MayLeave reports whether a directory may enter another cluster. A standalone host needs no consent
// to join one, as it brings its counters along.
func MayLeave(home statedir.Home, to Destination) bool {
	named := to.WantID != "" && !to.allows(home.ClusterID)
	return home.ClusterID == "" || to.Consent || named || home.Standalone && !to.Standalone
}
