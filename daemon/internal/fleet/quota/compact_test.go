package quota

import (
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
)

func TestCompactionKeepsWhatFits(t *testing.T) {
	t.Parallel()
	const oldest, newest = 1000, 2000
	ours, exporting, theirs := registry.Compactions{Last: oldest}, registry.Compactions{Last: oldest, Exporting: true}, registry.Compactions{Last: 10}
	for name, test := range map[string]struct {
		percent int64
		known   registry.Compactions
		settled int64
		want    int64
	}{
		"half goes":                          {40, ours, 1900, 1500},
		"the last seconds stay":              {40, ours, 1200, 1200},
		"an export comes first":              {59, exporting, 1900, oldest},
		"so does another compactor":          {59, theirs, 1900, oldest},
		"short of room, no export counts":    {60, exporting, 0, 1500},
		"nor another compactor":              {60, theirs, 0, 1500},
		"when full, only the last ones stay": {70, ours, 1900, 1900},
	} {
		usage := etcdconn.Usage{EtcdStatus: api.EtcdStatus{QuotaBytes: 100, UsedBytes: test.percent}, Revision: newest}
		if got := compactionTarget(usage, test.known, oldest, test.settled); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestSettledRevisionIsTheNewestThatIsOldEnough(t *testing.T) {
	t.Parallel()
	var seen schedule
	start := time.Now()
	for second := range int64(30) {
		want := max(second-int64(keptTime/time.Second), 0)
		if got := seen.note(etcdconn.Usage{Revision: second}, start.Add(time.Duration(second)*time.Second)); got != want {
			t.Errorf("after %d s: got %d, want %d", second, got, want)
		}
	}
}
