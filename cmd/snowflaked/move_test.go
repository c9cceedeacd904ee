package main_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

const movingExport = `{"type":"export","format":2,"cluster_id":"old","layout":LAYOUT,"made":"MADE","final":true,"moving":true}
{"type":"mark","slot":{"datacenter":0,"worker":7},"host":"web","until":"2060-01-01T00:00:00Z","in_use":true}
{"type":"counter","name":"orders","value":"41"}
{"type":"end"}
`

func movingFile(t *testing.T, age time.Duration) string {
	layout, err := json.Marshal(api.DefaultLayout())
	must(t, err)
	return strings.NewReplacer("LAYOUT", string(layout), "MADE", api.FormatTime(time.Now().Add(-age))).Replace(movingExport)
}

func TestClusterStaysClosedUntilTheImportThatCreatedItIsComplete(t *testing.T) {
	t.Parallel()
	file, url := movingFile(t, 0), startEtcd(t).URLs()[0]
	u := newUser(t)
	start, _, _ := strings.Cut(file, `{"type":"counter"`)
	u.typing(start).run("import --etcd "+url).complains(1, "cut short", "frozen and admits no daemon")
	u.spawn(binary, "serve", "--etcd", url, "--lease-ttl", "1s")
	u.awaitOutput("counter incr orders", "being filled from an export of cluster old")
	u.run("next").complains(1, "NOSLOT")

	u.typing(file).run("import --etcd " + url).prints(0)
	u.awaitID()
	u.run("counter incr orders").prints(0, "42")

	// That move may have been called off since.
	u.typing(movingFile(t, time.Hour)).run("import --etcd-prefix /later --etcd "+url).complains(0, "frozen", "may have handed out more")
	u.run("thaw --etcd-prefix /later --etcd "+url).prints(1, "still frozen")
}

func TestUnholdGivesBackOnlySlotsThatAMovingClusterShowsAsLeft(t *testing.T) {
	t.Parallel()
	file := movingFile(t, 0)
	u := newUser(t).with("SNOWFLAKED_ETCD=" + startEtcd(t).URLs()[0])
	u.typing(file).run("import").prints(0)
	left := strings.NewReplacer(`,"in_use":true`, "", "2060", "2050").Replace(file)

	u.run("unhold --moved").complains(1, "freeze --moving")
	u.typing(strings.Replace(left, `,"moving":true`, "", 1)).run("unhold --moved").complains(1, "freeze --moving")
	u.typing(strings.Replace(left, `"old"`, `"another"`, 1)).run("unhold --moved").complains(1, "cluster old", "cluster another")
	u.typing(file).run("unhold --moved").prints(0, "gave back 0 slot(s); 1 still held", "0/7\tweb")
	u.typing(left).run("unhold --moved").prints(0, "gave back 1 slot(s); 0 still held")
	u.run("export").prints(0, `"until":"2050-01-01T00:00:00Z"`)

	u.typing(file).run("import").prints(0, "added 1 hold(s)")
	u.run("unhold --imported").prints(0, "until 2060-01-01") // with no word from the old cluster, all that it had reserved
}

func TestMoveCanBeCalledOff(t *testing.T) {
	t.Parallel()
	url := startEtcd(t).URLs()[0]
	u := newUser(t)
	u.serve("--lease-ttl 1s --etcd " + url)
	u.run("freeze").prints(0, "run: snowflaked thaw")
	u.run("freeze --moving").prints(0, "next run: snowflaked export")
	u.run("thaw").complains(1, "--cancel-move")
	u.run("thaw --skip 0 --etcd "+url).complains(1, "--cancel-move")
	u.run("thaw --cancel-move").prints(0)
	u.awaitOutput("counter incr orders", "1\n")
}
