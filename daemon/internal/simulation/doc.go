// Package simulation tests the real issuer, clock guard and keeper together, on simulated clocks,
// disks, networks and etcd. It holds tests only.
//
// A seed decides everything in a run: the layout, the hosts, and which faults strike when. Every
// reply is checked against the four promises, and once the faults end every host must serve again.
//
//	go test ./daemon/internal/simulation                # a quick batch
//	go test ./daemon/internal/simulation -runs 100000   # a long one
//	go test ./daemon/internal/simulation -run TestPromises -seed 42 -runs 1 -v   # one run, with its trace
//
// It leaves out an etcd that loses data, against which protection is best effort, and one known gap:
// the state file alone put back from a backup while the clock reads the time at which it was written.
package simulation
