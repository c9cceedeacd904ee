package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/retry"
)

const (
	// listenTime is how long a member listens before it founds or resets. The others call every greetInterval.
	listenTime    = 3 * time.Second
	greetInterval = time.Second
	// waitInterval is the pace of a member that does not vote yet.
	waitInterval = 250 * time.Millisecond
)

// run takes steps until the server has run.
func (p *process) run(ctx context.Context) error {
	if err := p.listen(ctx); err != nil {
		return err
	}
	err := p.store(func(s *state) {
		if s.Address != p.Address && s.hasData() {
			s.Data.Doubted = true
		}
		s.Address = p.Address
	})
	for start, done := time.Now(), false; err == nil && !done && ctx.Err() == nil; {
		if done, err = p.step(ctx); !done && err == nil {
			retry.Sleep(ctx, min(max(waitInterval, time.Since(start)/20), greetInterval))
		}
	}
	return err
}

// step finds out what the member is to do. It is done once the process is to end.
func (p *process) step(ctx context.Context) (done bool, _ error) {
	survey, err := p.greet(ctx)
	if err != nil {
		return false, err
	}
	own := p.stored()
	data := own.Data
	leader, _ := survey.Best(func(h peers.Hello) bool {
		return h.Leader && h.Address != p.Address && !slices.Contains(own.Superseded, h.EtcdID)
	})
	self, _ := p.hello("")
	there, unreachable := p.ask(ctx, p.Address, peers.HelloPath, peers.Request{})
	switch noRoom := p.etcd.CheckDisk(); {
	case unreachable == nil && there.Process != self.Process: // as may happen behind a name
		p.wait("is not the one that answers at %s; give each host its own --advertise", p.Address)
	case data.Removed:
		p.wait("was removed; start this host without --advertise, or delete %s to join again", p.folders.data())
	case noRoom != nil && (p.Failures > 0 || !own.hasData()):
		p.wait("waits for room: %v", noRoom)
		p.Failures = min(p.Failures, 1) // they are explained
	case !own.hasData() && leader.Leader:
		return p.join(ctx, leader)
	case !own.hasData():
		return p.foundIfDue(ctx, survey, unreachable)
	case data.Reset == resetBegun:
		return true, p.finishReset()
	case slices.Contains(own.Superseded, data.EtcdID):
		return false, p.giveUpData("it is of an older generation")
	case leader.Leader && data.Doubted:
		return false, p.giveUpData("it may be a copy, or was made at another address")
	case data.Reset == resetAsked || data.Doubted && own.Voters == 1 && p.isAlone(survey):
		return p.resetIfDue(ctx, survey)
	case data.Doubted:
		p.wait("has data that may be a copy, or was made at another address, so it waits for the others to have a leader; %s", resetAdvice)
	case leader.Leader && p.isDismissed(ctx, leader):
		return false, p.leave()
	case p.Failures >= maxFailures && isSpared(data, leader):
		return false, p.giveUpData("etcd keeps failing on it")
	default:
		return true, p.serve(ctx, p.settings(nil))
	}
	return false, nil
}

// isSpared reports whether most members of the data's etcd are healthy without this one.
func isSpared(data dataState, leader peers.Hello) bool {
	others := slices.DeleteFunc(slices.Clone(leader.Members), func(m peers.Member) bool { return !m.Healthy || m.ID == data.MemberID })
	return leader.EtcdID == data.EtcdID && 2*len(others) > len(peers.Voters(leader.Members))
}

// isAlone reports whether no other member answers, or is named in --join.
func (p *process) isAlone(survey peers.Survey) bool {
	return !slices.ContainsFunc(survey.All(), func(h peers.Hello) bool { return h.Address != p.Address }) &&
		!slices.ContainsFunc(p.Join, func(a peers.Address) bool { return survey.Silent[a] != nil })
}

const resetAdvice = "if most members have lost their data, stop one that has not and run there: snowflaked members reset"

// giveUpData makes way for joining again. The process has not started etcd on it.
func (p *process) giveUpData(why string) error {
	p.log.Warn("setting this member's data aside, as "+why, "to", p.folders.setAside())
	if err := p.folders.moveAside(); err != nil {
		return err
	}
	p.Failures = 0
	return p.store(func(s *state) { s.Replaces, s.Data = s.Data.MemberID, dataState{Unfinished: true} })
}

// leave keeps a member out that an operator has removed. The empty folder says so.
func (p *process) leave() error {
	if err := p.store(func(s *state) { s.Data, s.Peers = dataState{Removed: true}, nil }); err != nil {
		return err
	}
	return errors.Join(p.folders.moveAside(), os.Mkdir(p.folders.data(), 0o700))
}

// isDismissed also has the leader promote the member, if it is a learner.
func (p *process) isDismissed(ctx context.Context, leader peers.Hello) bool {
	data := p.stored().Data
	if leader.EtcdID != data.EtcdID {
		return false
	}
	answer, err := p.ask(ctx, leader.Address, peers.JoinPath, peers.Request{About: p.Address, MemberID: data.MemberID, HasData: true})
	return err == nil && answer.Dismissed
}

func (p *process) ask(ctx context.Context, to peers.Address, path string, request peers.Request) (peers.Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTime)
	defer cancel()
	request.From = p.Address
	return p.client.Call(ctx, to, path, request)
}

// choose needs the lock. It gives the member an id that no other has had.
func (p *process) choose() uint64 {
	for p.chosenID == 0 {
		p.chosenID = rand.Uint64()
	}
	return p.chosenID
}

func (p *process) foundIfDue(ctx context.Context, survey peers.Survey, unreachable error) (done bool, _ error) {
	if reason := p.whyNotFound(survey, unreachable); reason != "" {
		p.wait("%s", reason)
		return false, nil
	}
	p.log.Info("founding the cluster's etcd, as every member answers and none has data")
	if err := p.clearData(); err != nil {
		return false, err
	}
	settings := p.settings([]peers.Member{{Address: p.Address}})
	settings.NewCluster = true
	return true, p.serve(ctx, settings)
}

// whyNotFound returns nothing once the member has decided to found. unreachable is from its call of its own address.
func (p *process) whyNotFound(survey peers.Survey, unreachable error) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chosenID = 0 // a join has come to nothing
	if err := survey.Mismatch(); err != nil {
		return "cannot join: " + err.Error()
	}
	lowest := p.Address
	for _, hello := range survey.All() {
		if hello.HasData && hello.Address != p.Address {
			return fmt.Sprintf("waits for %s, which has data, to have a leader; %s", hello.Address, resetAdvice)
		} else if !hello.Removed {
			lowest = min(lowest, hello.Address)
		}
	}
	missing := slices.DeleteFunc(peers.Union(p.knows(), slices.Collect(maps.Keys(survey.Silent))), func(address peers.Address) bool {
		_, answered := survey.Hellos[address]
		return answered || address == p.Address
	})
	switch {
	case len(missing) > 0:
		return fmt.Sprintf("waits for %s to answer, since etcd is founded only when no member can have data; "+
			"if one is gone for good, take it out of --join, stop this host and run: snowflaked members reset", peers.Join(missing))
	case unreachable != nil:
		return fmt.Sprintf("cannot reach itself at %s (%v); check --advertise", p.Address, unreachable)
	case lowest != p.Address:
		return fmt.Sprintf("waits for %s to found etcd", lowest)
	case time.Since(p.listened) < listenTime:
		return "listens for other members before it founds etcd"
	}
	p.choose()
	return ""
}

// clearData drops what a founding or a join has left that was cut short.
func (p *process) clearData() error {
	if err := errors.Join(os.RemoveAll(p.folders.data()), os.MkdirAll(p.folders.data(), 0o700)); err != nil {
		return err
	}
	return p.folders.write(p.stored()) // the new folder is unfinished
}

func (p *process) join(ctx context.Context, leader peers.Hello) (done bool, _ error) {
	p.mu.Lock()
	request := peers.Request{About: p.Address, MemberID: p.choose(), Replaces: p.state.Replaces}
	p.mu.Unlock()
	answer, err := p.ask(ctx, leader.Address, peers.JoinPath, request)
	if err != nil {
		p.wait("cannot join through %s: %v", leader.Address, err)
		return false, nil
	} else if answer.Dismissed {
		return true, nil // the next process has another id
	}
	p.wait("is joining, and catches up with the others")
	if err := p.clearData(); err != nil {
		return false, err
	}
	// etcd insists that the list has not changed since, and it does when two join at once.
	if err = p.serve(ctx, p.settings(answer.Members)); err != nil && !p.folders.hasLog() {
		p.wait("cannot join yet: %v", err)
		return false, nil
	}
	return true, err
}
