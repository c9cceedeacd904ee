package users

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var knownCommands = []string{"DEL", "GET", "INCR", "NEXTID", "THAW"}

var sample = fmt.Sprintf(`user default on nopass +nextid
user orders on #%x >second ~orders:* ~shared +incr +get
user ops on >third ~* +@all -del
user retired off >fourth ~* +@all
user locked on ~* +@all
`, sha256.Sum256([]byte("first")))

func mustParse(t *testing.T, text string) *Table {
	t.Helper()
	table, err := Parse(text, knownCommands)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestWhoMayLogIn(t *testing.T) {
	table := mustParse(t, sample+"user changed on nopass >fifth\nuser opened on >sixth nopass")
	for _, c := range []struct {
		name, password string
		local, network bool
	}{
		{"default", "anything", true, false},
		{"default", "", true, false},
		{"orders", "first", true, true},
		{"orders", "second", true, true},
		{"orders", "third", false, false},
		{"orders", fmt.Sprintf("%x", sha256.Sum256([]byte("first"))), false, false},
		{"Orders", "first", false, false},
		{"retired", "fourth", false, false},
		{"locked", "", false, false},
		{"nobody", "first", false, false},
		{"changed", "anything", false, false},
		{"changed", "fifth", true, true},
		{"opened", "sixth", true, false},
	} {
		credentials := NewCredentials(c.name, []byte(c.password))
		if local, network := table.Identify(credentials, Local) != nil, table.Identify(credentials, Network) != nil; local != c.local || network != c.network {
			t.Errorf("%+v: got local %t, network %t", c, local, network)
		}
	}
	if table.Identify(nil, Local) == nil || table.Identify(nil, Network) != nil {
		t.Error("a client without credentials must be the default user on the Unix socket, and only there")
	}
	for _, text := range []string{"user ops on nopass", "user default on >secret", "user default off nopass"} {
		if mustParse(t, text).Identify(nil, Local) != nil {
			t.Errorf("%q lets in a client without credentials", text)
		}
	}
}

func TestLaterRulesOverrideEarlierOnes(t *testing.T) {
	for rules, want := range map[string]string{
		"":                                  "",
		"+incr +get":                        "GET INCR",
		"+incr -incr":                       "",
		"+@all -del":                        "GET INCR NEXTID THAW",
		"-del +@all":                        "DEL GET INCR NEXTID THAW",
		"+@all -del +del":                   "DEL GET INCR NEXTID THAW",
		"+@read +@write +@slow +@dangerous": "DEL GET INCR NEXTID",
		"+@admin":                           "THAW",
		"+@all -@write":                     "GET",
		"+@all -@dangerous":                 "DEL GET INCR NEXTID",
		"+hget +typo +get|a (+del ~a) -flushall -@hash -json.set": "",
		"+NextID -get off": "NEXTID",
	} {
		var granted []string
		for _, command := range knownCommands {
			if mustParse(t, "user u "+rules).byName["u"].CheckCommand(command) == nil {
				granted = append(granted, command)
			}
		}
		if got := strings.Join(granted, " "); got != want {
			t.Errorf("%q grants %q, want %q", rules, got, want)
		}
	}
}

func TestRulesWithoutEffectAreListed(t *testing.T) {
	got := mustParse(t, "user a on &* resetchannels +@connection\nuser b +get -keys %R~a +@hash").PassedOver
	if want := []string{"line 2, word 4", "line 2, word 5", "line 2, word 6"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestPatternsCoverNames(t *testing.T) {
	users := mustParse(t, sample).byName
	for name, want := range map[string]bool{"orders:1": true, "orders:": true, "shared": true, "orders": false, "Orders:1": false, "shared2": false, "": false} {
		if got := users["orders"].CheckName(name) == nil; got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
	if users["default"].MayUse("a") || users["orders"].CheckEveryName() == nil || users["ops"].CheckEveryName() != nil {
		t.Error("only ~* covers every name")
	}
}

func TestAFileAsPeopleSaveItReadsTheSame(t *testing.T) {
	want := mustParse(t, sample)
	for how, text := range map[string]string{
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR alone":         strings.ReplaceAll("# users\n"+sample, "\n", "\r"),
		"tabs and indents": strings.NewReplacer(" ", " \t", "\n", " \n\n  ").Replace(sample),
		"no-break spaces":  strings.ReplaceAll(sample, " ", "\u00a0"),
		"comments":         "# our users\n#user old on nopass\n" + strings.TrimSpace(sample),
		"capitals":         strings.NewReplacer("user ", "USER ", " on ", " On ", "+incr", "+INCR", "+@all", "+@ALL", "nopass", "NOPASS").Replace(sample),
	} {
		if !reflect.DeepEqual(mustParse(t, text), want) {
			t.Errorf("%s: read differently", how)
		}
	}
}

func TestAnErrorNamesTheLineAndShowsNoPassword(t *testing.T) {
	for line, want := range map[string]string{
		"user a on hunter2":          "line 3, word 4: it is not a rule",
		"user a on > hunter2":        "line 3, word 4: the password must follow",
		"user a on >my -hunter2":     "line 3, word 5: neither snowflaked nor Redis",
		"user a on #hunter2":         "line 3, word 4: # must be followed",
		"user a on <hunter2":         "line 3, word 4: the user has no such password",
		"user a >hunter2 # comment":  "line 3, word 4: # must be followed",
		"user a >hunter2 -@wirte":    "line 3, word 4: neither snowflaked nor Redis",
		"user a >hunter2 -get|a":     "line 3, word 4: neither snowflaked nor Redis",
		"user a >hunter2 -dell":      "line 3, word 4: neither snowflaked nor Redis",
		"user a >hunter2 (+get -del": "line 3 has a ( without a )",
		"user a >hunter2\t+@all":     "line 3 has a tab or a special space",
		"user a >hunter2\u00a0on":    "line 3 has a tab or a special space",
		"user a >hunter2 ~ a":        "line 3, word 4: the pattern must follow",
		"user >hunter2 on":           `line 3 must start with "user"`,
		">hunter2 +incr":             `line 3 must start with "user"`,
		"user":                       `line 3 must start with "user"`,
		"user default >hunter2":      "line 3 repeats the user of line 1",
	} {
		_, err := Parse("user default on nopass\n\n"+line, knownCommands)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", line, err, want)
		}
	}
}

func TestABadReloadKeepsTheEarlierUsers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users.acl")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(sample)
	file := &File{Path: path, Commands: knownCommands}
	if err := file.Load(); err != nil {
		t.Fatal(err)
	}
	before := file.Table()
	for _, text := range []string{"", "# nobody\n", sample + "user x what", sample + strings.Repeat("\n", maxFileBytes)} {
		if write(text); file.Load() == nil || file.Table() != before {
			t.Errorf("%.300q was taken", text)
		}
	}
	if write("user new on nopass"); file.Load() != nil || file.Table().Identify(nil, Local) != nil {
		t.Error("a good file was not taken")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("\ufeffuser a ON >x nopass ~[a-\r\n# note\nuser b -DEL #00")
	// The only words of an error that depend on the input are numbers.
	fixed := regexp.MustCompile(`^(it defines no user|line \d+ must start|line \d+ repeats|line \d+ has a |line \d+, word \d+: )`)
	f.Fuzz(func(t *testing.T, text string) {
		table, err := Parse(text, knownCommands)
		if err != nil {
			if !fixed.MatchString(err.Error()) {
				t.Fatalf("an error without its line: %v", err)
			}
			return
		}
		if table.Identify(nil, Network) != nil {
			t.Fatal("TCP needs no password")
		}
		for name, user := range table.byName {
			if table.Identify(NewCredentials(name, []byte(text+" ")), Network) != nil {
				t.Fatalf("%q takes a password that is not in the file", name)
			}
			if user.MayUse(name) && !strings.Contains(text, "~") {
				t.Fatalf("%q may use a name without a pattern", name)
			}
		}
	})
}
