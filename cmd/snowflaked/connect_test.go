package main_test

import "testing"

func TestAnExplicitDaemonWinsOverTheVariablesAndNextFallsBack(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	users := u.writeFile("users.acl", "user default on nopass +nextruns\nuser app on >secret +nextruns")
	address := u.serve("--standalone --listen 127.0.0.1:0 --users-file " + users).log.TCPAddress(t)
	u = u.with("SNOWFLAKED_USER=app", "SNOWFLAKED_PASSWORD_FILE="+u.writeFile("password", "secret"))
	lost := *u
	lost.env = append(lost.env, "SNOWFLAKED_SOCKET="+u.home+"/none")

	lost.run("next --address " + address).prints(0)
	lost.with("SNOWFLAKED_ADDRESS=" + address).run("next").prints(0)
	u.with("SNOWFLAKED_ADDRESS=mistaken").run("next --socket " + u.socket).prints(0)
	u.run("next --socket ~/none --address "+address).complains(1, "not both")

	u.run("next --socket ~/none --fallback-addresses " + address).prints(0)
	spared := lost.with("SNOWFLAKED_FALLBACK_ADDRESSES=" + address)
	spared.run("next").prints(0)
	spared.run("next --socket ~/none").complains(1, "cannot reach")
	spared.run("counter get n").complains(1, "cannot reach")
}
