//go:build containers

package containertest

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"snowflaked/api"
	"snowflaked/registry/embedded/peers"
)

// statefulSet does the work of the controller and of the cluster's DNS.
type statefulSet struct {
	*sandbox
	manifest manifest
	names    []string
}

func portShift(member int) int { return 2 * (member + 1) }

func newStatefulSet(s *sandbox) statefulSet {
	set := statefulSet{sandbox: s, manifest: readManifest(s.t, "member")}
	workload, service := set.manifest.find(s.t, "StatefulSet", "snowflaked-member"), set.manifest.find(s.t, "Service", set.manifest[0].Spec.Subdomain)
	s.memberPorts = map[string]int{}
	for n := range workload.Spec.Replicas {
		set.names = append(set.names, fmt.Sprint(workload.Metadata.Name, "-", n))
		s.memberPorts[fmt.Sprintf("%s.%s.%s.svc.cluster.local", set.names[n], service.Metadata.Name, service.Metadata.Namespace)] = peers.DefaultPort + portShift(n)
	}
	return set
}

func (set statefulSet) launch(n int) *pod {
	p := set.scheduleAs(set.names[n], set.manifest)
	p.portShift = portShift(n)
	p.settings = []string{"SNOWFLAKED_METRICS_LISTEN=" + p.address("metrics")}
	return p.launch()
}

func (p *pod) awaitHealthyMembers(want int) {
	p.t.Helper()
	eventually(p.t, "healthy members", func() error {
		listing, err := p.run(p.container(daemonName), "snowflaked", "members", "--json")
		if err != nil {
			return err
		}
		var members []api.Member
		must(p.t, json.Unmarshal([]byte(listing), &members))
		if len(slices.DeleteFunc(members, func(m api.Member) bool { return !m.Healthy })) != want {
			return fmt.Errorf("want %d in %s", want, listing)
		}
		return nil
	})
}

func TestTheMembersFoundAClusterAndOutlastTheirPodsAndAVolume(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		set, app, counted := newStatefulSet(s), s.schedule(readManifest(t, "client")).container("app"), 0
		count := func() {
			t.Helper()
			counted++
			if got := s.mustRun(app, "snowflaked", "counter", "incr", "orders"); got != strconv.Itoa(counted) {
				t.Fatalf("count %d is %s", counted, got)
			}
		}
		node := s.schedule(readManifest(t, "cluster"), "SNOWFLAKED_LEASE_TTL=2s").launch()
		members := []*pod{set.launch(0), set.launch(1)}
		eventually(t, "a live pod", members[0].live)
		failsWith(t, members[0].ready(), "connection refused")
		members = append(members, set.launch(2))
		node.awaitReady().awaitHealthyMembers(3)
		count()

		loseVolume := func(p *pod) {
			p.kill()
			must(t, os.RemoveAll(p.volumes["state"]))
		}
		for n, end := range []func(*pod){loseVolume, (*pod).delete, (*pod).kill} {
			end(members[n].awaitReady())
			node.awaitHealthyMembers(2)
			count()
			members[n] = set.launch(n).awaitReady()
			node.awaitHealthyMembers(3)
			eventually(t, "a live pod", members[n].live)
		}
		count()

		node.delete()
		s.schedule(readManifest(t, "cluster-tcp")).launch().awaitReady()
		parseID(t, s.mustRun(app))
	})
}
