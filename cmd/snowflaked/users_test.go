package main_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"snowflaked/daemon/daemontest"
)

func (u *user) writeFile(name, text string) string {
	u.t.Helper()
	path := filepath.Join(u.home, name)
	must(u.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// hangUp sends SIGHUP, and waits for a new line in the log.
func (p process) hangUp(t *testing.T, logged string) {
	t.Helper()
	before := strings.Count(p.log.String(), logged)
	must(t, p.Process.Signal(syscall.SIGHUP))
	daemontest.Eventually(t, logged, func() error {
		if strings.Count(p.log.String(), logged) == before {
			return errors.New("it is not in the log")
		}
		return nil
	})
}

func expectReply(t *testing.T, conn *daemontest.Conn, request, want string) {
	t.Helper()
	if got := daemontest.Show(conn.Do(strings.Fields(request)...)); !strings.HasPrefix(got, want) {
		t.Errorf("%s: got %s, want %s", request, got, want)
	}
}

func TestWrongSettingsForUsersAndTCPStopTheStart(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("good.acl", "user ops on >secret")
	u.writeFile("bad.acl", "user ops on >secret\nuser other on hunter2")
	for flags, want := range map[string]string{
		"--listen 127.0.0.1:0":                  "--listen needs --users-file",
		"--socket 127.0.0.1:7379":               "use --listen",
		"--users-file ~/missing.acl":            "missing.acl: no such file",
		"--users-file ~/bad.acl":                "bad.acl: line 2, word 4",
		"--users-file ~/good.acl --listen 7379": "is not an address",
		"--listen-cert ~/a --listen-key ~/b":    "needs --listen",

		"--users-file ~/good.acl --listen 127.0.0.1:0 --listen-cert ~/a":                  "go together",
		"--users-file ~/good.acl --listen 127.0.0.1:0 --listen-cert ~/a --listen-key ~/b": "no such file",
	} {
		u.run("serve --standalone "+flags).complains(2, want)
	}
	u.run("next --socket 127.0.0.1:7379").complains(2, "--listen", "--address")
	u.run("next --password-file ~/missing").complains(2, "no such file")
	u.run("next --tls-ca ~/good.acl").complains(2, "no PEM certificate")
}

func TestTheCommandLineLogsIn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	path := u.writeFile("users.acl", "user default on nopass +nextid +nextruns\nuser orders on >secret ~orders:* +incr +counters\nuser ops on >secret ~* +@all")
	u.writeFile("password", "\ufeffsecret\r\n")
	u.writeFile("guess", "guess")
	certFile, keyFile := filepath.Join(u.home, "cert.pem"), filepath.Join(u.home, "key.pem")
	daemontest.WriteCertificate(t, certFile, keyFile)
	address := u.serve("--standalone --users-file " + path + " --listen 127.0.0.1:0 --listen-cert " + certFile + " --listen-key " + keyFile).log.TCPAddress(t)

	u.run("status").prints(0)
	u.run("counter incr orders:1 --user default --password-file ~/guess").complains(1, "NOPERM")
	u.run("counter incr orders:1 --user orders --password-file ~/guess").complains(1, "WRONGPASS")
	u.run("counter incr orders:1 --user orders --password-file ~/password").prints(0, "1\n")
	remote := u.with("SNOWFLAKED_ADDRESS="+address, "SNOWFLAKED_TLS_CA="+certFile)
	remote.run("next --socket=").complains(1, "NOAUTH")
	remote.run("counter incr invoices 7 --socket= --user ops --password-file ~/password").prints(0, "7\n")
	if listed := remote.run("counter list --socket= --user orders --password-file ~/password").prints(0); listed.stdout != "orders:1\t1\n" {
		t.Errorf("the list is %q", listed.stdout)
	}
	u.run("next --socket= --tls --address "+address).complains(1, "certificate")
}

func TestWhoeverCanReadTheStateDirectoryIsTheOperator(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	path := u.writeFile("users.acl", "user default on nopass +nextid +nextruns")
	daemon := u.serve("--standalone --datacenter 0 --users-file " + path + " --listen 127.0.0.1:0")
	for _, command := range []string{
		"counter set orders 5", "counter list", "sequence floor tickets 9", "slots", "whois " + u.awaitID().String(),
		"freeze", "thaw --skip 0", "hold --datacenter 1", "unhold --datacenter 1",
	} {
		u.run(command).prints(0)
	}
	u.typing(u.run("export").prints(0).stdout).run("import").prints(0)
	if report := u.run("doctor").prints(0).stdout; strings.Contains(report, "NOPERM") {
		t.Error(report)
	}

	secret := filepath.Join(u.status().StateDir, "operator-password")
	if info, err := os.Stat(secret); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the password's file is %v, %v", info, err)
	}
	u.run("slots --socket= --user #operator --password-file "+secret+" --address "+daemon.log.TCPAddress(t)).complains(1, "WRONGPASS")
	expectReply(t, daemontest.Dial(t, u.socket), "AUTH #operator guess", "-WRONGPASS")
	must(t, os.Rename(secret, secret+".away"))
	u.run("freeze").complains(1, "NOPERM", "sudo")

	must(t, os.Rename(secret+".away", secret))
	daemon.end(syscall.SIGKILL)
	u.serve("--standalone --datacenter 0")
	u.run("counter get orders").prints(0, "5") // a daemon without users would refuse the old login
}

func TestOpenConnectionsObeyAReloadedUsersFile(t *testing.T) {
	t.Parallel()
	const others = "user default on nopass +nextid +nextruns\n"
	u := newUser(t)
	path := u.writeFile("users.acl", others+"user a on >secret ~* +@all\nuser b on >old ~* +@all")
	daemon := u.serve("--standalone --users-file " + path + " --listen 127.0.0.1:0")
	narrowed, revoked := daemontest.Dial(t, u.socket), daemontest.DialTCP(t, daemon.log.TCPAddress(t), nil)
	expectReply(t, narrowed, "AUTH a secret", "+OK")
	expectReply(t, revoked, "AUTH b old", "+OK")

	u.writeFile("users.acl", others+"user a on hunter2")
	daemon.hangUp(t, "line 2, word 4")
	expectReply(t, revoked, "INCR n", ":1")
	expectReply(t, narrowed, "MULTI", "+OK")
	expectReply(t, narrowed, "DEL n", "+QUEUED")

	u.writeFile("users.acl", others+"user a on >secret ~* +@all -del\nuser b on >new ~* +@all")
	daemon.hangUp(t, "reloaded the users file")
	expectReply(t, narrowed, "EXEC", "[-NOPERM")
	expectReply(t, narrowed, "GET n", `"1"`)
	if _, err := revoked.In.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("a connection with a withdrawn password got %v", err)
	}
	if strings.Contains(daemon.log.String(), "hunter2") {
		t.Error("the log shows a password")
	}
}

func TestSIGHUPWithoutAUsersFileChangesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve("--standalone").hangUp(t, "nothing to reload")
	u.run("next").prints(0)
}
