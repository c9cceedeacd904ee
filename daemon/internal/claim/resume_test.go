package claim

import (
	"testing"

	"snowflaked/clockguard/statedir"
)

func TestResume(t *testing.T) {
	const dropped Standing = "dropped"
	type origin = statedir.Origin
	for name, c := range map[string]struct {
		from               origin
		member, standalone Standing
	}{
		"a crash":                   {origin{SameBoot: true, SameDevice: true, Witnessed: true}, Confirmed, Confirmed},
		"a crash and a remount":     {origin{SameBoot: true, Witnessed: true}, Confirmed, Confirmed},
		"a container's restart":     {origin{SameBoot: true, SameDevice: true}, Doubted, Confirmed},
		"a cloned volume":           {origin{SameBoot: true}, dropped, Retired},
		"a power cut":               {origin{SameDevice: true}, dropped, Retired},
		"a clean reboot":            {origin{SameDevice: true, Stopped: true}, dropped, Confirmed},
		"a reboot that renumbers":   {origin{Stopped: true}, dropped, Confirmed},
		"a copy":                    {origin{SameBoot: true, SameDevice: true, Stopped: true, Copied: true}, dropped, Retired},
		"a snapshot rolled back":    {origin{SameBoot: true, SameDevice: true, Stopped: true, RolledBack: true}, dropped, Retired},
		"the last time was dropped": {origin{SameBoot: true, SameDevice: true, Stopped: true, Recovered: true}, dropped, Retired},
	} {
		c.from.HasEtcd = true
		for standalone, want := range map[bool]Standing{false: c.member, true: c.standalone} {
			got, kept := Resume(claimed(Confirmed), c.from, standalone)
			if !kept {
				got.Standing = dropped
			}
			if got.Standing != want {
				t.Errorf("%s, standalone %t: got %q, want %q", name, standalone, got.Standing, want)
			}
		}
	}
}

func TestOnlyAUsableClaimIsExtendedAloneAndOnlyADoubtedOneTrustedUnasked(t *testing.T) {
	for _, standing := range []Standing{Confirmed, Bid, Doubted, Retired} {
		extended, trusted := ExtendAlone(claimed(standing), base+900).CeilingMs == base+900, Unanswered(claimed(standing)).Usable()
		if extended != (standing == Confirmed) || trusted != (standing == Confirmed || standing == Doubted) {
			t.Errorf("%q: extended %t, trusted %t", standing, extended, trusted)
		}
	}
}
