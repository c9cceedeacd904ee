// Package clustertest tests whole daemons against real etcd members, all inside the test's process.
// It has no code besides its tests and benchmarks.
//
// Tests reach the end of a reservation by stepping a host's injected clock, not by waiting for it.
package clustertest
