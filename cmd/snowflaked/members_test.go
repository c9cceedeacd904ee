package main_test

import (
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
)

const founding = "founding the cluster's etcd"

// longerThanListening is how long a member is given to found an etcd that it must not.
const longerThanListening = 4 * time.Second

func TestMembersFoundOnceInAnyOrderAndThroughKillsAtEachStep(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	lowest, middle, highest := f.members[0], f.members[1], f.members[2]
	lowest.start()
	highest.start()
	lowest.awaitOutput("status", "waits for "+middle.address()+" to answer")
	if time.Sleep(longerThanListening); logged(founding, lowest, highest) > 0 {
		t.Fatal("two of three founded an etcd")
	}
	middle.start()
	// Each line is logged as a step begins or ends.
	for _, step := range []struct {
		watched, killed *loadedHost
		line            string
	}{{lowest, lowest, founding}, {lowest, middle, "added a learner: address=" + middle.address()}, {lowest, lowest, "promoted a member"}} {
		step.watched.awaitLog(step.line)
		step.killed.stop(syscall.SIGKILL)
		step.killed.start()
	}
	f.awaitWhole()
	if logged(founding, f.members...) > 0 {
		t.Error("an etcd was founded after a member had been promoted")
	}
	lowest.run("doctor").prints(0, "3, all healthy")
	lowest.run("status").prints(0, "of 3 healthy")
	f.expectNoGap(lowest)
	key, err := os.ReadFile(f.keyFile)
	if must(t, err); logged(strings.TrimSpace(string(key)), f.members...) > 0 {
		t.Error("the key is in a log")
	}
}

func TestNoCommandFailsWhileOneMemberIsKilledRestartedRebuiltOrMoved(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	other := f.addHost("other")
	f.startAll()
	other.strict.Store(daemontest.WatchStalls(t))
	for _, trouble := range []func(*loadedHost){
		func(h *loadedHost) { h.stop(syscall.SIGKILL) },
		func(h *loadedHost) { h.stop(syscall.SIGTERM) },
		func(h *loadedHost) { lose("", h) },
		func(h *loadedHost) {
			h.stop(syscall.SIGTERM)
			h.set("ADVERTISE=" + memberAddress())
		},
	} {
		leader := f.awaitWhole()
		trouble(leader)
		awaitWork(other)
		leader.start()
	}
	f.awaitWhole()
	f.expectNoGap(other)
}

func TestMostMembersLoseTheirDataAndASurvivorIsReset(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	f.startAll()
	lost, survivor := f.members[:2], f.members[2]
	reset := "members reset --state-dir " + survivor.stateDir()
	survivor.run(reset).complains(1, "in use")
	survivor.stop(syscall.SIGKILL)
	survivor.run(reset).complains(1, "nothing was changed")
	lost[0].stop(syscall.SIGKILL)
	lost[1].awaitOutput("status", "has no quorum")
	survivor.run(reset).complains(1, "most members have their data")

	// The data of one comes back after the reset, and is then of an older generation.
	lost[1].stop(syscall.SIGKILL)
	away := filepath.Join(lost[1].home, "away")
	must(t, os.Rename(filepath.Join(lost[1].stateDir(), "etcd"), away))
	must(t, os.RemoveAll(filepath.Join(lost[0].stateDir(), "etcd")))
	lost[0].start()
	survivor.start()
	lost[0].awaitOutput("status", "which has data")
	if time.Sleep(longerThanListening); logged(founding, lost[0]) > 0 {
		t.Fatal("an etcd was founded beside a member with data")
	}
	survivor.stop(syscall.SIGTERM)
	survivor.run(reset).prints(0, "only member")
	survivor.start().awaitLog("promoted a member")
	must(t, os.Rename(away, filepath.Join(lost[1].stateDir(), "etcd")))
	lost[1].start().awaitLog("of an older generation")
	f.awaitWhole()
	f.expectNoGap(survivor)
}

func TestTheFleetRefillsMembersThatHaveAllLostTheirData(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	other := f.addHost("other")
	f.startAll()
	other.run(`hold --datacenter 1 --worker 1 --note old`).prints(0)
	lose("etcd", f.members...)
	awaitIDs(other)
	for _, member := range f.members {
		member.start()
	}
	f.awaitWhole()
	other.run("slots").prints(0, "old")

	// The second time, one is gone for good, and so --join changes.
	// Only the backup of a host that is no member then ends the freeze.
	other.awaitOwnBackup()
	lose("etcd", f.members...)
	gone := f.members[2]
	gone.set("ADVERTISE=")
	f.members = f.members[:2]
	for _, member := range f.members {
		member.set("JOIN=" + addressesOf(f.members))
		member.run("members reset --state-dir "+member.stateDir()).prints(0, "has no data")
	}
	for _, member := range append(f.members, gone) {
		awaitIDs(member.start())
	}
	f.awaitWhole()
	f.expectNoGap(other)
}

func TestAMemberThatComesBackAloneDisplacesNoEtcd(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 1)
	first := f.members[0]
	f.startAll()
	first.stop(syscall.SIGTERM)
	must(t, exec.Command("cp", "-a", first.stateDir(), first.stateDir()+".old").Run())
	first.start()
	others := []*loadedHost{f.addMember().start(), f.addMember().start()}
	f.awaitWhole()
	stopAll := func() {
		lose("no such folder", others...)
		lose("", first)
	}

	stopAll()
	must(t, os.Rename(first.stateDir()+".old", first.stateDir()))
	first.set("JOIN=" + addressesOf(f.members))
	first.start().awaitLog("may be a copy")
	time.Sleep(longerThanListening)
	others[0].start()
	others[1].start()
	if f.awaitWhole(); logged("setting this member's data aside", others...) > 0 {
		t.Error("the others gave their data up")
	}

	// With an empty disk and its first --join, nothing can tell it of the others. No client uses it meanwhile.
	stopAll()
	first.set("JOIN=" + first.address())
	first.start().stopLoad()
	first.awaitLog("is healthy")
	others[0].start()
	others[1].start()
	first.awaitLog("has founded a second etcd")
	first.awaitLog("is joining")
}

func TestAStandaloneHostGrowsToFiveMembersAndBack(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 1)
	first := f.members[0]
	address := first.address()
	first.set("STANDALONE=true", "JOIN=", "ADVERTISE=")
	awaitWork(first.start())
	first.stop(syscall.SIGTERM)
	first.set("STANDALONE=false", "JOIN="+address, "ADVERTISE="+address)
	f.addHost("eager")
	f.startAll()
	for range 2 {
		f.addMember().start()
		f.addMember().start()
		f.awaitWhole()
	}
	first.run("doctor").prints(1, "the --join of "+address+" names only a minority")

	// Its --join names itself alone, so only the others' calls keep it from founding.
	lose("", first)
	first.start()
	leader := f.awaitWhole()
	if logged(founding, first) > 0 {
		t.Error("an old --join founded a second etcd")
	}

	first.run("members remove 127.0.0.1:9").complains(1, "is not a member")
	first.run("members remove " + leader.address()).prints(0)
	leader.awaitOutput("status", "was removed")
	leader.restart()
	leader.awaitOutput("status", "was removed")
	f.members = slices.DeleteFunc(f.members, func(h *loadedHost) bool { return h == leader })
	leader = f.awaitWhole()
	f.expectNoGap(leader)

	others := slices.DeleteFunc(slices.Clone(f.members), func(h *loadedHost) bool { return h == leader })
	others[0].stop(syscall.SIGKILL)
	leader.run("members remove " + others[0].address()).prints(0)
	others[1].stop(syscall.SIGKILL)
	leader.run("members remove "+others[2].address()).complains(1, "would cost the quorum")
}

func TestNoHostCountsUntilAStandaloneMemberHasImportedItsNumbers(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 2)
	was, other := f.members[0], f.members[1]
	alone := was.serve("--standalone --state-dir " + was.stateDir() + " --memory-dir " + was.home)
	was.run("counter set orders 5000").prints(0)
	alone.end(syscall.SIGTERM)
	// The import waits for as long as its database is locked.
	database, err := os.Open(filepath.Join(was.stateDir(), "etcd/member/snap/db"))
	must(t, err)
	must(t, syscall.Flock(int(database.Fd()), syscall.LOCK_EX))
	was.start()
	other.start().awaitID()
	other.awaitOutput("counter incr orders", "until "+was.address()+" has imported")
	must(t, database.Close())
	f.awaitWhole()
	if slices.Min(slices.Collect(maps.Keys(f.counts()))) <= 5000 {
		t.Error("the counter began again at 1")
	}
}

func TestTheKeyIsChangedHostByHost(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	f.startAll()
	u := newUser(t)
	next, both := newKeyFile(u), filepath.Join(u.home, "both")
	old, err := os.ReadFile(f.keyFile)
	must(t, err)
	fresh, err := os.ReadFile(next)
	must(t, err)
	must(t, os.WriteFile(both, []byte("\ufeff# saved on Windows\r\n"+strings.ToUpper(strings.TrimSpace(string(old)))+" \r\n\r\n"+string(fresh)), 0o600))
	for _, file := range []string{both, next} {
		for _, member := range f.members {
			member.set("KEY_FILE=" + file)
			member.restart()
			f.awaitWhole()
		}
	}
	f.expectNoGap(f.members[0])
	stranger := f.addHost("stranger").start()
	stranger.awaitLog("the key does not match")
	stranger.run("slots --join "+addressesOf(f.members)+" --key-file "+f.keyFile).complains(1, "the key does not match")
}

func TestACopiedOrDamagedMemberJoinsAnew(t *testing.T) {
	t.Parallel()
	f := newBuiltInFleet(t, 3)
	f.startAll()
	h := f.members[1]
	data := filepath.Join(h.stateDir(), "etcd")
	h.stop(syscall.SIGKILL)
	must(t, exec.Command("cp", "-a", data, data+".copy").Run())
	must(t, os.RemoveAll(data))
	must(t, os.Rename(data+".copy", data))
	h.start().awaitLog("may be a copy")
	f.awaitWhole()

	h.stop(syscall.SIGTERM)
	must(t, os.WriteFile(filepath.Join(h.stateDir(), "etcd/cluster/member/snap/db"), []byte(strings.Repeat("damaged", 10_000)), 0o600))
	awaitIDs(h.start())
	h.awaitLog("etcd keeps failing on it")
	f.awaitWhole()
	f.expectNoGap(h)
}

func TestBadSettingsForTheBuiltInClusterChangeNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	key, open, address := newKeyFile(u), newKeyFile(u), memberAddress()
	must(t, os.Chmod(open, 0o644))
	must(t, os.WriteFile(filepath.Join(u.home, "secret"), []byte("not-a-key\n"), 0o600))
	busy, err := net.Listen("tcp", address)
	must(t, err)
	defer busy.Close()
	serve, good := "serve --state-dir ~/state ", "--join "+address+" --key-file "+key
	for args, want := range map[string]string{
		"--join " + address:                              "needs --key-file",
		"--join " + address + " --key-file " + open:      "chmod 600",
		"--join " + address + " --key-file ~/secret":     "line 1 of",
		"--join " + address + " --key-file ~/none":       "no such file",
		good + " --key-file " + strings.Repeat("5f", 32): "not the key itself",
		"--join http://127.0.0.1:1 --key-file " + key:    "not an address",
		"--standalone --advertise " + address:            "needs --join",
		good + " --standalone":                           "exclude each other",
		good + " --etcd 127.0.0.1:1":                     "exclude each other",
		good + " --advertise 0.0.0.0":                    "not an address",
	} {
		u.run(serve+args).complains(2, want)
	}
	u.run(serve+good+" --advertise 192.0.2.1").complains(1, "not an address of this machine")
	u.run(serve+good+" --advertise "+address).complains(1, "address already in use")
	u.run("members reset --state-dir ~/state").complains(1, "no such file")
	if _, err := os.Stat(filepath.Join(u.home, "state")); err == nil {
		t.Error("a state directory was made")
	}
}
