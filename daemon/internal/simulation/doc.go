// Package simulation tests IDs on the daemon's real wiring, with simulated clocks, disks, networks and etcd.
// It steps each core's issuer, state and keeper, and stands in for the backups and the operator. It holds tests only.
//
// A seed decides everything in a run: the layout, the hosts, and which faults strike when. Every
// reply is checked against the four promises. The cluster must freeze once for each loss of history,
// and at no other time. Once the faults end, every host must serve again.
//
//	go test ./daemon/internal/simulation                # a quick batch
//	go test ./daemon/internal/simulation -runs 100000   # a long one
//	go test ./daemon/internal/simulation -run TestPromises -seed 42 -runs 1 -v   # one run, with its trace
//	go test ./daemon/internal/simulation -only 'never twice'   # go on past any lesser violation
//
// It leaves out the limits that docs/how-it-works.md states: a rollback that no live record is left
// to show, a loss of etcd's data that some host cannot notice or that meets a wrong clock,
// and the IDs of a forked machine until etcd has shown the fork.
package simulation
