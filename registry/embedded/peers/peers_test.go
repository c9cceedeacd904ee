package peers

import (
	"crypto/tls"
	"io"
	"testing"

	"snowflaked/registry/record"
)

func TestAddressesHaveOneSpelling(t *testing.T) {
	list, err := ParseList(" B.example. ,b.example:7380,\r\n10.0.0.1:07400 ::1 [::1]:7380,[::FFFF:10.0.0.1]:7400,")
	if got := Join(list); err != nil || got != "10.0.0.1:7400,[::1]:7380,b.example:7380" {
		t.Errorf("got %s, %v", got, err)
	}
	for _, bad := range []string{"", ",", "a:0", "a:65535", "a:x", "https://a", "a/b", "0.0.0.0", ":7380"} {
		if list, err := ParseList(bad); err == nil {
			t.Errorf("%q is read as %s", bad, list)
		}
	}
}

// surveyOf has a healthy member of the etcd with each id, one with no data for 0, and a silent one for -1.
func surveyOf(ids map[Address]int) Survey {
	survey := Survey{Hellos: map[Address]Hello{}, Silent: map[Address]error{}}
	for address, id := range ids {
		if id < 0 {
			survey.Silent[address] = io.EOF
		} else {
			survey.Hellos[address] = Hello{Address: address, EtcdID: uint64(id), HasData: id != 0, Healthy: id != 0}
		}
	}
	return survey
}

func TestAHostLeavesItsEtcdOnlyWhenThatIsGone(t *testing.T) {
	knowsOne := known{EtcdID: 1, Now: voting{Voters: []Address{"a", "b", "c"}}}
	for name, c := range map[string]struct {
		host known
		ids  map[Address]int
		want bool
	}{
		"all have lost their data":         {knowsOne, map[Address]int{"a": 2, "b": 0, "c": 0}, true},
		"most are silent":                  {knowsOne, map[Address]int{"a": 2, "b": -1, "c": -1}, false},
		"one still has its data":           {knowsOne, map[Address]int{"a": 2, "b": 2, "c": 1}, false},
		"it has left that one before":      {known{EtcdID: 1, Now: knowsOne.Now, Left: []uint64{2}}, map[Address]int{"a": 2, "b": 2, "c": 2}, false},
		"a new host meets a twin":          {known{}, map[Address]int{"a": 2, "b": 1, "c": 1}, false},
		"a new host meets the greater one": {known{}, map[Address]int{"a": 2, "b": 2, "c": 1}, true},
	} {
		if survey := surveyOf(c.ids); c.host.mayUse(survey.Hellos["a"], survey) != c.want {
			t.Errorf("where %s, may it use another etcd? Want %t", name, c.want)
		}
	}
}

func TestOnlyAHostWhoseOwnMemberVotedAndThatReadCountsAsAVoter(t *testing.T) {
	for _, c := range []struct{ voted, read, replaced bool }{{true, true, false}, {true, false, false}, {false, true, false}, {true, true, true}} {
		d := NewDirectory([]Address{"a"}, "a", &tls.Config{}, nil)
		d.learn(Hello{EtcdID: 1, Healthy: true, Members: []Member{{Address: "a", ID: 9, Healthy: c.voted}, {Address: "b", ID: 8, Healthy: true}, {Address: "c", ID: 7, Healthy: true}}})
		if d.NoteOwnID(9); c.replaced {
			d.learn(Hello{EtcdID: 1, Members: []Member{{Address: "a", ID: 10, Healthy: true}}})
		}
		if c.read {
			d.NoteRead(1)
		}
		d.learn(Hello{EtcdID: 2, Members: []Member{{Address: "a", Healthy: true}}})
		var want record.Voter
		if c.voted && c.read && !c.replaced {
			want = record.Voter{Address: "a", EtcdID: 1, Voters: "[7 8 9]", Count: 3}
		}
		if voter := d.AsVoter(); voter != want {
			t.Errorf("%+v, but it reports %+v", c, voter)
		}
	}
}
