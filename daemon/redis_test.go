package daemon_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"snowflaked/daemon/daemontest"
)

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skip("needs " + name)
	}
}

// startRedis returns the socket of a Redis with that ACL file.
func startRedis(t *testing.T, aclFile string) string {
	t.Helper()
	needProgram(t, "redis-server")
	socket := filepath.Join(daemontest.ShortTempDir(t), "redis.sock")
	server := exec.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--aclfile", aclFile)
	must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	daemontest.Eventually(t, "Redis", func() error {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	return socket
}

// grantedRequests has each of Redis's commands that needs a grant here.
var grantedRequests = strings.Split("INCR a:1,INCR b,DECR a:1,INCRBY a:1 2,DECRBY a:1 1,GET a:1,GET b,GET ab,MGET a:1 b,SET a:1 1,SETNX a:1 1,GETSET a:1 1,"+
	"SETEX a:1 9 1,PSETEX a:1 9 1,DEL a:1,DEL a:1 b,UNLINK a:1,EXISTS a:1,TYPE a:1,STRLEN a:1,RENAME a:1 a:2,RENAME a:1 b,EXPIRE a:1 9,PEXPIRE a:1 9,"+
	"EXPIREAT a:1 9,PEXPIREAT a:1 9,TTL a:1,PTTL a:1,PERSIST a:1,SCAN 0,DBSIZE,CLIENT LIST,STATUS-IN-INFO,WATCH a:1,WATCH b,EXEC,MULTI", ",")

// allowed says which of those requests a user may make.
func allowed(conn *daemontest.Conn, user, password string) map[string]bool {
	conn.Do("RESET")
	if conn.Do("AUTH", user, password).Kind == '-' {
		return nil
	}
	may := map[string]bool{"AUTH": true}
	for _, request := range grantedRequests {
		if request == "STATUS-IN-INFO" {
			may[request] = strings.Contains(conn.Do("INFO").Text, "connected_clients")
		} else {
			may[request] = !strings.Contains(conn.Do(strings.Fields(request)...).Text, "NOPERM")
		}
	}
	return may
}

func TestAUsersFileAllowsWhatItDoesInRedis(t *testing.T) {
	t.Parallel()
	needProgram(t, "redis-server")
	// Those that grant less here than in Redis come last.
	lines := []string{
		"on >pw sanitize-payload ~* &* +@all", "on >pw allkeys allchannels allcommands -@dangerous", "on >pw ~a:* resetchannels -@all +@read +@connection",
		"on >pw ~* +@all resetkeys ~[ab]", "on >pw ~* +@all nocommands +get", "on >pw ~* +@all reset", "on >pw ~* +@all resetpass", "on >pw >x <pw ~* +@all",
		"on >pw %RW~a?1 +client -client|kill +hget -keys +get", "on >pw ~* +@all -client|list -config|set", "on >pw\u00a0x ~* +@all", "on >pw\tx ~* +@all", "off >pw ~* +@all",
	}
	rules := strings.Fields("@all @keyspace @read @write @string @admin @fast @slow @dangerous @connection @transaction @hash @pubsub get incr del exec client client|list flushall")
	for _, rule := range rules {
		lines = append(lines, "on >pw ~* +"+rule, "on >pw ~* +@all -"+rule)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		line := "on >pw ~a:*"
		for range 6 {
			line += " " + string("++-"[random.IntN(3)]) + rules[random.IntN(len(rules))]
		}
		lines = append(lines, line)
	}
	exact := len(lines)
	lines = append(lines, "on >pw %R~a:* %W~b +@all", "on >pw ~b +get (~a:* +set)", "on >pw ~* +get|b")
	text := "user default on nopass ~* &* +@all\n"
	for n, line := range lines {
		text += fmt.Sprintf("user u%d %s\n", n, line)
	}

	path := filepath.Join(t.TempDir(), "users.acl")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	theirs := daemontest.Dial(t, startRedis(t, path))
	for _, command := range theirs.Do("ACL", "CAT", "slow").Items {
		text += "user no-" + command.Text + " -" + command.Text + "\n"
	}
	for _, command := range theirs.Do("ACL", "CAT", "fast").Items {
		text += "user no-" + command.Text + " -" + command.Text + "\n"
	}
	converse(t, theirs, "ACL SAVE => +OK")
	saved, err := os.ReadFile(path)
	must(t, err)

	for how, file := range map[string]string{"as typed": text, "after ACL SAVE": string(saved)} {
		t.Run(how, func(t *testing.T) {
			host := withUsers(t, file).Start()
			ours := daemontest.DialTCP(t, host.Log.TCPAddress(t), nil)
			for n, line := range lines {
				user, password := fmt.Sprint("u", n), strings.Split(line, " ")[1][1:]
				here, there := allowed(ours, user, password), allowed(theirs, user, password)
				for _, request := range append([]string{"AUTH"}, grantedRequests...) {
					if here[request] != there[request] && (here[request] || n < exact) {
						t.Errorf("%q: %s is allowed here: %t, in Redis: %t", line, request, here[request], there[request])
					}
				}
			}
			if !strings.Contains(host.Log.String(), "passing over rules") {
				t.Error("the log has no warning")
			}
		})
	}
}

func TestToolsCanLookAround(t *testing.T) {
	t.Parallel()
	host := withUsers(t, anybody).Start()
	conn := host.Dial()
	converse(t, loggedInOnTCP(t, host), `CLIENT SETNAME "a\nid=0 user=ops" => +OK`)
	converse(t, conn, `
		DBSIZE => :0
		INCRBY long -100 => :-100
		SET short 1 EX 1000 => +OK
		NEXTSEQ uncounted => :1
		STRLEN long => :4
		STRLEN missing => :0
		DBSIZE => :2`)
	for section, counts := range map[string]bool{"keyspace": true, "ALL": true, "server": false} {
		if text := conn.Do("INFO", section).Text; strings.Contains(text, "\r\ndb0:keys=2,expires=1,") != counts {
			t.Errorf("INFO %s: %s", section, text)
		}
	}
	list := conn.Do("client", "list").Text
	if !regexp.MustCompile(`(?m)^id=\d+ addr=127.0.0.1:\d+ .* user=app `).MatchString(list) || !strings.Contains(list, " user=default ") || strings.Contains(list, " user=ops") {
		t.Errorf("CLIENT LIST: %s", list)
	}
	needProgram(t, "redis-cli")
	report, err := exec.Command("redis-cli", "-s", host.Socket(), "--bigkeys").CombinedOutput()
	if err != nil || !strings.Contains(string(report), "2 strings with 5 bytes") {
		t.Errorf("redis-cli --bigkeys: %v\n%s", err, report)
	}
}
