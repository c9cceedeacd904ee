// Package countersim tests counters, sequences, floors and freezes on a simulated fleet. It has only tests.
//
// Each host runs the real registry, keeper, engine, sequences, fleet clock, reporter and operator,
// on an etcd in memory and a fake clock. A seed fixes the kinds of fault and their schedule.
// It does not fix the order of goroutines, so a failure prints its own trace and may need several runs to repeat:
//
//	go test ./daemon/internal/countersim -run Storm -seeds 500
//	go test ./daemon/internal/countersim -run Storm -first-seed 17 -seeds 1 -count 20
package countersim
