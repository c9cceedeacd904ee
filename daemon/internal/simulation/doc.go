// Package simulation tests the real issuer, state, keeper and registry together, on simulated clocks,
// disks, networks and etcd. It holds tests only.
//
// A seed decides everything in a run: the layout, the hosts, and which faults strike when. Every
// reply is checked against the four promises. Once the faults end, every host must serve again,
// and the cluster must be frozen if history was lost, and only then.
//
//	go test ./daemon/internal/simulation                # a quick batch
//	go test ./daemon/internal/simulation -runs 100000   # a long one
//	go test ./daemon/internal/simulation -run TestPromises -seed 42 -runs 1 -v   # one run, with its trace
//
// It leaves out the limits that docs/how-it-works.md states: a rollback that no live record is left
// to show, and a loss of etcd's data that some host cannot notice or that meets a wrong clock.
package simulation
