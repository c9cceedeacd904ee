package main_test

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"snowflaked/registry/etcdtest"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	listed := regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(u.run("help").prints(0).stdout, -1)
	if len(listed) == 0 {
		t.Fatal("no commands are listed")
	}
	for _, match := range listed {
		u.run(match[1]+" --help").prints(0, "Example:\n  snowflaked "+match[1])
	}
	u.run("").complains(2, "Usage")
	u.run("nxet").complains(2, "no command")
	u.run("version --json").prints(0, `{"version":"`)
}

func TestDecodeAndBoundsNeedNoDaemon(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.run("decode --layout discord --json 175928847299117063").
		prints(0, `{"id":"175928847299117063","time":"2016-04-30T11:18:25.796Z","unix_ms":1462015105796,"datacenter":1,"worker":0,"sequence":7}`+"\n")
	u.typing("\ufeff\"1050118621198921728\",\r\n\r\n1.05E+18\r\n4194304\r\n").run("decode").
		prints(1, "1050118621198921728  2018-10-10T20:19:24.211Z  datacenter=10 worker=27 sequence=0\n4194304  2010-11-04T01:42:54.658Z").
		complains(1, "using layout twitter", "line 3: \"1.05E+18\" is a floating-point number")
	u.run("decode --layout js53 5 1050118621198921728").complains(1, "argument 2: 1050118621198921728 is outside")
	u.typing(strings.Repeat("1E+18\n", 100)).run("decode").complains(1, "line 20:", "80 more")
	u.run("bounds --layout discord --from 2015-01-01 --to 1420070400001").prints(0, "0\n8388607\n")
	u.run("bounds --from 2020-01-02 --to 2020-01-01").complains(2, "before it begins")
	u.run("bounds --from 01/02/2020 --to 2021-01-01").complains(2, "--from", "ambiguous")
}

func TestCommandsThatAskTheDaemon(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve("--standalone --layout katsubushi --worker 70")
	var drawn struct{ ID string }
	must(t, json.Unmarshal([]byte(u.run("next --json").stdout), &drawn))
	u.run("decode "+drawn.ID).prints(0, "worker=70").complains(0, "layout katsubushi", "from the local daemon")
	u.run("status").prints(0, "serving: issuing IDs in slot 0/70\n")
	u.run("slots").prints(0, "workers 64-127  ......#. ", "1 live (#), 0 reserved (r), 0 held (H), 1023 free")
	u.run("doctor").prints(0, "ok    socket", "state directory", "time sync", "etcd compaction", "years left", "free slots", "etcd outage")
	u.run("doctor --layout twitter").prints(1, "fail  layout", "-> drop the layout flags")
	u.run("bench --duration 20ms --json").prints(0, `"case":"Next, 64 callers","ids_per_second":`)

	u.run("counter incr orders 5").prints(0, "5\n")
	u.run("counter incr orders -- -1").prints(0, "4\n")
	u.run("counter incr", "two\nlines").prints(0, "1\n")
	u.run("counter get orders --json").prints(0, `{"name":"orders","value":"4"}`)
	u.run("counter list").prints(0, "orders\t4\n\"two\\nlines\"\t1\n")
	u.run("counter get missing").complains(1, "no counter")
	u.run("counter incr orders x").complains(2, "not a 64-bit integer")
	u.run("sequence floor t* 10").prints(0)
	u.run("sequence get t*").prints(0, "10\n")
	u.run("sequence next t* 2").prints(0, "11\n12\n")
	u.run("sequence get t?").complains(1, "no sequence")
	u.run("sequence list").prints(0, "t*\t")
}

func TestHoldFencesSlotsOffBeforeTheFirstDaemon(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("SNOWFLAKED_ETCD=" + etcdtest.Start(t, 1).URLs()[0])
	u.run("hold").complains(2, "name the slots")
	u.run("hold --worker 1 --cluster-id other").complains(1, "forbids creating")
	u.run("slots").prints(0, "no daemon has joined")
	u.run("hold --layout js53 --worker 0-30 --note", "old\nfleet").prints(0, "holding 31").complains(0, "creating one with layout js53")
	u.run("hold --layout twitter --worker 31").complains(1, "the cluster has layout js53")
	u.serve("")
	u.run("status").prints(0, "slot 0/31")
	u.run("hold --worker 31").complains(1, "in use")
	u.run("slots").prints(0, "old fleet", "HHHHHHH#", "0 free")
	u.run("doctor").prints(0, "warn  free slots", "ok    etcd member", "ok    etcd alarms", "the daemons compact it")
	u.awaitOutput("doctor", "ok    backups")
	u.run("unhold --worker 3-4").prints(0, "gave back 2")
	u.run("unhold --worker 3").complains(1, "none of these slots is held")
	u.run("slots").prints(0, "HHHrrHHH")
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	allowed := map[string][]string{
		"api": {}, "clockguard": {"api"}, "registry": {"api"}, "systemd": {"api"},
		"daemon": {"api", "clockguard", "registry"}, "cmd": {"api", "clockguard", "registry", "daemon", "systemd"},
	}
	listing, err := exec.Command("go", "list", "-deps", "-f", `{{if not .Standard}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, ".").Output()
	must(t, err)
	folder := func(path string) string { return strings.Split(path+"/", "/")[1] }
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		if len(paths) == 0 || !strings.HasPrefix(paths[0], "snowflaked/") {
			continue
		}
		from := folder(paths[0])
		for _, to := range paths[1:] {
			switch ours, foreign := strings.HasPrefix(to, "snowflaked/"), strings.Contains(to, "."); {
			case ours && folder(to) != from && !slices.Contains(allowed[from], folder(to)),
				foreign && from == "api",
				strings.HasPrefix(to, "go.etcd.io/") && from != "registry",
				strings.Contains(to, "go-redis") || strings.Contains(to, "bwmarrin") || strings.HasSuffix(to, "test"):
				t.Errorf("%s imports %s", paths[0], to)
			}
		}
	}
}
