// Package countersim tests counters, sequences, floors, freezes and healing on a simulated fleet. It has only tests.
//
// Each host runs package core, on an etcd and a disk in memory and a fake clock. A seed fixes the kinds of fault and
// their schedule. It does not fix the order of goroutines, so a failure prints its own trace and may need several runs to repeat:
//
//	go test ./daemon/internal/countersim -run Storm -seeds 500
//	go test ./daemon/internal/countersim -run Storm -first-seed 17 -seeds 1 -count 20
//	go test ./daemon/internal/countersim -run EachStep -stride 1
package countersim
