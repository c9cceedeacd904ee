package peers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry/retry"
)

// What snowflaked members asks.

// Members asks each member how it is.
func (d *Directory) Members(ctx context.Context) ([]api.Member, error) {
	hello, survey := d.refresh(ctx)
	if len(survey.Hellos) == 0 {
		return nil, whyUnavailable(survey)
	}
	return survey.Describe(hello), ctx.Err()
}

// RemoveMember takes a member out of etcd, unless that would cost the quorum. It returns those that stay.
func (d *Directory) RemoveMember(ctx context.Context, text string) ([]api.Member, error) {
	address, err := ParseAddress(text)
	if err == nil {
		err = d.remove(ctx, address)
	}
	if err != nil {
		return nil, err
	}
	members, err := d.Members(ctx)
	return slices.DeleteFunc(members, func(m api.Member) bool { return m.Address == string(address) }), err
}

func (d *Directory) remove(ctx context.Context, address Address) (err error) {
	const patience = 5 * time.Second // for a leader that first hands over
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	retry.Pace{First: 100 * time.Millisecond, Most: time.Second}.Until(ctx, func() bool {
		leader, _ := d.refresh(ctx)
		if !leader.Leader {
			err = errors.New("the members have no leader, so none can be removed; if most have lost their data, stop one that has not and run there: snowflaked members reset")
			return false
		}
		var after Hello
		if after, err = d.client.Call(ctx, leader.Address, RemovePath, Request{About: address}); err == nil && !after.Leader {
			err = errors.New("the leader changed; run the command again")
			return false
		}
		return err == nil || errors.Is(err, ErrRefused)
	})
	return err
}

// Describe lists the members of the etcd that one of them knows, as each has answered, and then those that wait to join.
func (s Survey) Describe(known Hello) []api.Member {
	list := []api.Member{}
	describe := func(address Address) {
		hello, answered := s.Hellos[address]
		member := api.Member{Address: string(address), Version: hello.Version, Note: hello.Waiting}
		if member.Healthy = hello.Healthy && hello.EtcdID == known.EtcdID; !answered {
			member.Note = fmt.Sprint("it does not answer: ", s.Silent[address])
		} else if hello.Healthy && !member.Healthy {
			member.OtherEtcd, member.Note = true, "it belongs to another etcd"
		}
		// A name in its --join that leads to a member counts for that member.
		named := slices.DeleteFunc(Voters(known.Members), func(voter Address) bool {
			return !slices.ContainsFunc(hello.Join, func(given Address) bool { return given == voter || s.Hellos[given].Address == voter })
		})
		member.Leader = member.Healthy && hello.Leader
		member.JoinNamesMinority = answered && len(known.Members) > 0 && 2*len(named) <= len(Voters(known.Members))
		list = append(list, member)
	}
	var addresses []Address
	for _, member := range known.Members {
		addresses = append(addresses, member.Address)
	}
	for _, hello := range s.All() {
		if !hello.Removed {
			addresses = append(addresses, hello.Address)
		}
	}
	if len(known.Members) == 0 {
		addresses = slices.AppendSeq(addresses, maps.Keys(s.Silent))
	}
	for _, address := range Union(addresses) {
		describe(address)
	}
	return list
}
