package counter

import "snowflaked/api"

// closedBy returns the refusal for a cluster whose counters cannot be trusted, or not yet.
func closedBy(freeze *api.Freeze, settling bool) *api.Refusal {
	switch {
	case freeze != nil:
		return FrozenRefusal(freeze)
	case settling:
		return errSettling
	}
	return nil
}

var errSettling = api.Refuse(api.Unavailable, "nothing was applied: the cluster record is new, "+
	"and for one lease period counters wait for hosts that may know of earlier values; try again in a few seconds")

// FrozenRefusal gives the cause of a freeze and the command that ends it.
func FrozenRefusal(freeze *api.Freeze) *api.Refusal {
	remedy := "to end the freeze run: snowflaked thaw --skip 0"
	if freeze.LostHistory {
		remedy = "choose N above what any one counter can have gained in the lost time, then run: snowflaked thaw --skip N"
	}
	return api.Refuse(api.Frozen, "counters and sequences are frozen since %s (%s); %s", api.FormatTime(freeze.Since), api.Printable(freeze.Cause), remedy)
}
