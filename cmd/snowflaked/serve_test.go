package main_test

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/daemon/daemontest"
)

func (u *user) status() (status api.Status) {
	u.t.Helper()
	must(u.t, json.Unmarshal([]byte(u.run("status --json").stdout), &status))
	return status
}

func TestStandaloneNeedsNoSetUpAndSurvivesKills(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	running, last := u.serve("--standalone"), u.awaitID()
	slot := u.status().SlotList()
	for range 5 {
		ids := strings.Fields(u.run("next -n 150000").prints(0).stdout)
		if len(ids) != 150_000 {
			t.Fatalf("got %d IDs", len(ids))
		}
		for _, text := range ids {
			id, err := api.ParseID(text)
			if err != nil || id <= last {
				t.Fatalf("%s after %d", text, last)
			}
			last = id
		}
		running.end(syscall.SIGKILL) // leaves a stale socket behind
		running = u.serve("--standalone")
	}
	if now := u.status().SlotList(); now != slot {
		t.Errorf("crashes moved the host from slot %s to %s", slot, now)
	}
	if code := running.end(syscall.SIGTERM); code != 0 {
		t.Errorf("a clean stop exits %d", code)
	}
	u.run("next").complains(1, "cannot reach snowflaked", "start it")
}

func TestASecondDaemonLeavesTheFirstUnharmed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve("--standalone")
	u.run("serve --standalone --socket ~/other.sock").complains(1, "in use by a running snowflaked", "--state-dir")
	u.run("serve --standalone --state-dir ~/other").complains(1, "in use by a running daemon", "--socket")
	u.run("recover").complains(1, "stop it first")
	u.run("next").prints(0)
}

func TestWrongFlagsExitTwoWithTheCause(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for args, want := range map[string]string{
		"":                                "--standalone                 this host alone",
		"--standalone --etcd 127.0.0.1:1": "exclude each other",
		"--standalone --wroker 1":         "unknown flag",
		"--standalone extra":              "flags only",
		"--standalone --epoch 1288834974": "looks like seconds",
		"--standalone --epoch 2999-01-01": "in the future",
		"--standalone --layout time:30,worker:5,sequence:5": "ran out",
		"--standalone --layout twitter --worker 32":         "outside 0-31",
		"--standalone --datacenter 32":                      "outside 0-31",
		"--standalone --worker 9-3":                         "backwards",
		"--standalone --layout sonyflake --slots 2":         "low field",
		"--standalone --layout js53 --worker 1 --slots 2":   "widen --worker",
		"--standalone --slots 0":                            "from 1 to 32",
		"--standalone --reserve 5ms":                        "--reserve must be",
		"--standalone --socket-mode 999":                    "octal",
		"--standalone --socket-group no-such-group":         "no group",
		"--standalone --log-format xml":                     "text or json",
		"--standalone --etcd-prefix /":                      "--etcd-prefix",
		"--etcd http://127.0.0.1:1,https://127.0.0.1:2":     "mixes",
		"--etcd ftp://127.0.0.1":                            "not a URL",
	} {
		u.run("serve "+args).complains(2, want)
	}
	u.with("SNOWFLAKED_SLOTS=many").run("serve --standalone").complains(2, "SNOWFLAKED_SLOTS")
	u.with("SNOWFLAKED_WORKER=1 # rack 4").run("serve --standalone").complains(2, "comment")
}

func TestABadPlaceExitsOneWithTheNextStepAndLosesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	file := filepath.Join(u.home, "file")
	must(t, os.WriteFile(file, []byte("precious"), 0o600))
	foreign, err := net.Listen("unix", filepath.Join(u.home, "foreign.sock"))
	must(t, err)
	defer foreign.Close()
	u.run("serve --standalone --state-dir ~/file/state").complains(1, "cannot write state directory", "--state-dir")
	u.run("serve --standalone --socket ~/"+strings.Repeat("s", 120)).complains(1, "too long", "shorter --socket")
	u.run("serve --standalone --socket ~/file").complains(1, "not a socket")
	u.run("serve --standalone --socket ~/foreign.sock").complains(1, "in use")
	if text, _ := os.ReadFile(file); string(text) != "precious" {
		t.Errorf("the file now holds %q", text)
	}
	must(t, errors.Join(os.MkdirAll(filepath.Dir(u.socket), 0o700), os.Chmod(filepath.Dir(u.socket), 0o777)))
	u.run("serve --standalone").complains(1, "not a directory private to this user")
}

func TestTheStateKeepsItsLayoutThroughRecover(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.run("recover").complains(1, "nothing to recover")
	u.serve("--standalone --layout discord").end(syscall.SIGINT)
	u.run("serve --standalone --layout twitter").complains(1, "layout twitter", "layout discord")
	u.run("recover").prints(0, "Order is lost once", "--worker")
	if u.serve("--standalone"); u.status().Layout.Name() != "discord" {
		t.Errorf("came back as %s", u.status().Layout)
	}
}

func TestTheEnvironmentIsReadAsPeopleWriteIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	running := u.with("SNOWFLAKED_STANDALONE=Yes\r", "SNOWFLAKED_LAYOUT= Magic ", "SNOWFLAKED_DATACENTER=1", "SNOWFLAKED_WORKER=8 - 9, 200",
		`SNOWFLAKED_SLOTS="3"`, "SNOWFLAKED_RESERVE=5 M", "SNOWFLAKED_ETCD=", "SNOWFLAKED_LOG_FORMAT=JSON", "SNOWFLAKED_WORKERS=1").serve("--datacenter 2")
	if status := u.status(); status.SlotList() != "2/8 2/9 2/200" || status.Layout.Name() != "magic" || status.ReserveMs != 300_000 {
		t.Errorf("got %+v", status)
	}
	running.end(syscall.SIGTERM)
	for line := range strings.Lines(running.log.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	if !strings.Contains(running.log.String(), "SNOWFLAKED_WORKERS") {
		t.Error("a misspelt variable went unmentioned")
	}
}

func TestWorkerIPTakesTheAddressesLowBits(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	address, err := daemon.HostAddress()
	if err != nil {
		u.run("serve --standalone --worker ip").complains(1, "no network address")
		return
	}
	u.serve("--standalone --layout magic --worker IP --datacenter 1")
	if status := u.status(); status.Slots[0].Worker != int(address.As16()[15]) || status.ReserveMs != 120_000 {
		t.Errorf("got %+v on %s", status, address)
	}
}

func TestWithoutEtcdTheSocketAnswersAndSaysWhy(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, errors.Join(err, closed.Close()))
	running := u.spawn(binary, "serve", "--etcd", closed.Addr().String())
	daemontest.Eventually(t, "the cause", func() error {
		if said := u.run("status").stdout; !strings.Contains(said, "connection refused") {
			return errors.New(said)
		}
		return nil
	})
	u.run("status").prints(1, "refusing: NOSLOT", "is unreachable", "check that it is running")
	u.run("next").complains(1, "NOSLOT")
	u.run("counter incr n").complains(1, "UNAVAILABLE")
	u.run("doctor").prints(1, "fail  etcd")
	if code := running.end(syscall.SIGTERM); code != 0 {
		t.Errorf("exit %d", code)
	}
}
