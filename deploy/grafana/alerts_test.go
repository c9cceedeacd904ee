package grafana_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"snowflaked/api"
)

const alertRules = "../../systemd/alerts.yml"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestEveryAlertHasItsRunbookLineAndItsTests(t *testing.T) {
	rules, tests, runbook := read(t, alertRules), read(t, "../../systemd/alerts_test.yml"), read(t, "../../docs/runbook.md")
	alerts := regexp.MustCompile(`alert: Snowflaked(\w+)`).FindAllStringSubmatch(rules, -1)
	if len(alerts) == 0 {
		t.Fatal("found no alerts")
	}
	for _, match := range alerts {
		name := match[1]
		anchor := "snowflaked" + strings.ToLower(name)
		for what, found := range map[string]bool{
			"link":         strings.Contains(rules, "runbook.md#"+anchor+"\n"),
			"runbook line": strings.Contains(runbook, `<a id="`+anchor+`"></a>`),
			"test at 15 s": regexp.MustCompile(`interval: 15s\n.*\n(.*series: .*\n)+ *alert_rule_test: &` + name + `\n`).MatchString(tests),
			"test at 60 s": regexp.MustCompile(`interval: 60s\n.*\n(.*series: .*\n)+ *alert_rule_test: \*` + name + `\n`).MatchString(tests),
		} {
			if !found {
				t.Errorf("Snowflaked%s has no %s", name, what)
			}
		}
	}
}

func TestRunbookHasEveryRefusal(t *testing.T) {
	runbook := read(t, "../../docs/runbook.md")
	for _, code := range api.Codes() {
		if !regexp.MustCompile("(?m)^\\|[^|]*`" + string(code) + "`").MatchString(runbook) {
			t.Errorf("no line of the runbook is about %s", code)
		}
	}
}
