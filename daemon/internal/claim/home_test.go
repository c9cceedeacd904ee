package claim

import (
	"testing"

	"snowflaked/clockguard/statedir"
)

func TestArrive(t *testing.T) {
	member, alone := statedir.Home{ClusterID: "a", Where: "here"}, statedir.Home{ClusterID: "a", Where: "inside", Standalone: true}
	for name, c := range map[string]struct {
		home statedir.Home
		to   Destination
		// What to do on finding the directory's own cluster a, the cluster b, and none.
		want [3]Arrival
	}{
		"a new directory":              {statedir.Home{}, Destination{Where: "here"}, [...]Arrival{Enter, Enter, Enter}},
		"a new one with an id":         {statedir.Home{}, Destination{Where: "here", WantID: "B"}, [...]Arrival{WrongID, Enter, WrongID}},
		"the same flags":               {member, Destination{Where: "here"}, [...]Arrival{Stay, Replaced, Restore}},
		"the same flags and its id":    {member, Destination{Where: "here", WantID: "A"}, [...]Arrival{Stay, Replaced, Restore}},
		"the same flags, recovered":    {member, Destination{Where: "here", Consent: true}, [...]Arrival{Stay, Replaced, Restore}},
		"the same place and a new id":  {member, Destination{Where: "here", WantID: "b"}, [...]Arrival{WrongID, Enter, WrongID}},
		"other endpoints":              {member, Destination{Where: "there"}, [...]Arrival{Stay, Stranger, Stranger}},
		"other endpoints and its id":   {member, Destination{Where: "there", WantID: "a"}, [...]Arrival{Stay, WrongID, WrongID}},
		"other endpoints and a new id": {member, Destination{Where: "there", WantID: "b"}, [...]Arrival{WrongID, Enter, WrongID}},
		"other endpoints, recovered":   {member, Destination{Where: "there", Consent: true}, [...]Arrival{Stay, Enter, Enter}},
		"a member of format 1":         {statedir.Home{ClusterID: "a"}, Destination{Where: "here"}, [...]Arrival{Stay, Stranger, Stranger}},
		"a member gone standalone":     {member, Destination{Where: "inside", Standalone: true}, [...]Arrival{Stay, Stranger, Stranger}},
		"standalone":                   {alone, Destination{Where: "inside", Standalone: true}, [...]Arrival{Stay, Replaced, Restore}},
		"standalone, another prefix":   {alone, Destination{Where: "beside", Standalone: true}, [...]Arrival{Stay, Stranger, Stranger}},
		"standalone to a cluster":      {alone, Destination{Where: "here"}, [...]Arrival{Enter, Enter, Enter}},
	} {
		for n, foundID := range []string{"a", "b", ""} {
			if got := Arrive(c.home, c.to, foundID); got != c.want[n] {
				t.Errorf("%s, finding %q: got %d, want %d", name, foundID, got, c.want[n])
			}
		}
	}
}
