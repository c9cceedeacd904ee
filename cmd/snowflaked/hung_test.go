package main_test

import (
	"sync"
	"testing"

	"snowflaked/registry/etcdtest"
)

func TestAHungDaemonIsAnErrorInEveryCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	etcdtest.Suspend(t, u.serve("--standalone").Process)
	var commands sync.WaitGroup
	for _, args := range []string{"next", "next -n 500000", "counter incr n", "counter list", "sequence next s", "sequence floor s 5", "slots"} {
		commands.Go(func() { u.run(args).complains(1, "did not answer within 6s") })
	}
	commands.Wait()
}
