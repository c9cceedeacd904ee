package doctor

import (
	"context"
	"errors"
	"fmt"

	"snowflaked/api"
	"snowflaked/api/client"
)

func (e *examination) isBuiltIn() bool {
	return e.Members != nil || e.Etcd == nil && e.status != nil && e.status.Members != nil
}

func (e *examination) checkBuiltIn(ctx context.Context, daemon *client.Client) {
	if !e.isBuiltIn() {
		return
	}
	list := daemon.Members
	if e.Members != nil {
		list = e.Members.Members
	}
	members, err := list(ctx)
	if errors.Is(err, api.NoPerm) || errors.Is(err, api.NoAuth) {
		return // the check of etcd has said so
	} else if err != nil {
		e.noteMessage("members", Fail, err.Error())
		return
	}
	healthy := 0
	for _, member := range members {
		switch {
		case member.Healthy:
			healthy++
		case member.OtherEtcd:
			e.note("members", Fail, member.Address+" belongs to another etcd, so numbers can repeat", "stop the members of the wrong one, delete etcd/ in their state directories, and start them")
		default:
			e.note("members", Warn, member.Address+" is not healthy: "+member.Note, "bring it back, or run: snowflaked members remove "+member.Address)
		}
		if member.JoinNamesMinority {
			e.note("members", Fail, "the --join of "+member.Address+" names only a minority of the members, so it could found a second etcd after losing its disk",
				"list every member in its --join, and restart it")
		}
	}
	const enough = 3
	switch {
	case healthy == 0:
		e.note("members", Fail, "the members have no quorum", "start those that are down; if most have lost their data, stop one that has not and run there: snowflaked members reset")
	case len(members) < enough:
		e.note("members", Warn, fmt.Sprintf("with %d, counters stop while one is away", len(members)), "start three hosts with --advertise")
	case healthy == len(members):
		e.ok("members", "%d, all healthy", healthy)
	}
}
