package member

import (
	"strings"
	"testing"

	"snowflaked/registry/embedded/peers"
)

func TestResetSaysHowToJoinALeader(t *testing.T) {
	const own, other, byItself, byHand = 1, 2, "just start this one", "move etcd/cluster"
	for name, c := range map[string]struct {
		data   dataState
		leader peers.Hello
		want   string
	}{
		"the same etcd":      {dataState{EtcdID: own}, peers.Hello{EtcdID: own}, byItself},
		"a later generation": {dataState{EtcdID: own}, peers.Hello{EtcdID: other, Superseded: []uint64{own}}, byItself},
		"no data":            {dataState{Unfinished: true}, peers.Hello{EtcdID: other}, byItself},
		"a copy":             {dataState{EtcdID: own, Doubted: true}, peers.Hello{EtcdID: other}, byItself},
		"founded without it": {dataState{EtcdID: own}, peers.Hello{EtcdID: other}, byHand},
	} {
		c.leader.Address, c.leader.Leader = "127.0.0.1:1", true
		err := state{Data: c.data}.whyNotReset(peers.Survey{Hellos: map[peers.Address]peers.Hello{c.leader.Address: c.leader}})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
