//go:build systemdguest

package systemd_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"snowflaked/api"
)

// draws is what testdata/drawer reported.
type draws struct {
	ids []api.ID
	// failures start with "unreachable", "dropped" or "refused".
	failures []string
}

func (g *guest) draws(t *testing.T) (all draws) {
	t.Helper()
	text, err := os.ReadFile(g.drawsFile())
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(text), "\n")
	for _, line := range lines[:len(lines)-1] { // the last is still being written
		digits, isID := strings.CutPrefix(line, "id ")
		if !isID {
			all.failures = append(all.failures, line)
			continue
		}
		id, err := api.ParseID(digits)
		if err != nil {
			t.Fatal(err)
		}
		all.ids = append(all.ids, id)
	}
	return all
}

func (g *guest) awaitIDs(t *testing.T) {
	t.Helper()
	const enough = 25
	before := len(g.draws(t).ids)
	eventually(t, "more IDs", func() bool { return len(g.draws(t).ids) >= before+enough })
}

// slowStart is how a daemon answers once etcd has kept it waiting for seconds,
// as it can under emulation. The connection is accepted, and clients retry the request.
const slowStart = "refused NOSLOT this host has no slot: waiting for a first answer"

// underLoad runs disturb between two spells of IDs. Meanwhile a request may fail only with slowStart
// or with a line that starts with one of expected. It returns the latter.
func (g *guest) underLoad(t *testing.T, disturb func(), expected ...string) (seen []string) {
	t.Helper()
	g.awaitIDs(t)
	before := g.draws(t)
	disturb()
	g.awaitIDs(t)
	after := g.draws(t)
	var slow int
	var unexpected []string
	for _, failure := range after.failures[len(before.failures):] {
		switch {
		case strings.HasPrefix(failure, slowStart):
			slow++
		case slices.ContainsFunc(expected, func(prefix string) bool { return strings.HasPrefix(failure, prefix) }):
			seen = append(seen, failure)
		default:
			unexpected = append(unexpected, failure)
		}
	}
	t.Logf("%d IDs, %d expected failures, %d refusals during a slow start", len(after.ids)-len(before.ids), len(seen), slow)
	if len(unexpected) > 0 {
		t.Errorf("%d requests failed: %.1000s", len(unexpected), strings.Join(slices.Compact(unexpected), "\n"))
	}
	return seen
}
