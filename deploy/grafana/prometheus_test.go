package grafana_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/etcdtest"
)

func freeAddress(t *testing.T) string {
	t.Helper()
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer probe.Close()
	return probe.Addr().String()
}

// startFleet runs three daemons, the last with its clock 20 s behind, and returns where their metrics are.
func startFleet(t *testing.T) (addresses []string) {
	t.Helper()
	etcd := etcdtest.Start(t, 1)
	for _, skew := range []time.Duration{0, 0, -20 * time.Second} {
		host := daemontest.New(t, etcd.URLs()...)
		host.Clock.Skew(skew)
		daemontest.Eventually(t, "a free port", func() error {
			host.Config.Sockets.Metrics = freeAddress(t)
			return host.Launch()
		})
		host.AwaitID()
		addresses = append(addresses, host.Config.Sockets.Metrics)
	}
	return addresses
}

// startMember runs a built-in cluster of one, and returns where its metrics are. A member needs the real program.
func startMember(t *testing.T) string {
	t.Helper()
	dir, metrics := daemontest.ShortTempDir(t), freeAddress(t)
	program, key, address := filepath.Join(dir, "snowflaked"), filepath.Join(dir, "key"), fmt.Sprintf("127.0.%d.%d", 1+rand.N(250), 1+rand.N(250))
	must(t, exec.Command("go", "build", "-o", program, "snowflaked/cmd/snowflaked").Run())
	must(t, os.WriteFile(key, []byte(clusterkey.New()), 0o600))
	member := exec.CommandContext(t.Context(), program, "serve", "--join", address, "--advertise", address, "--key-file", key, "--lease-ttl", "2s",
		"--state-dir", filepath.Join(dir, "state"), "--memory-dir", dir, "--socket", filepath.Join(dir, "ids.sock"), "--metrics-listen", metrics)
	member.Stderr, member.Cancel = t.Output(), func() error { return member.Process.Signal(os.Interrupt) }
	must(t, member.Start())
	t.Cleanup(func() { _ = member.Wait() }) // the end of the test has stopped it
	return metrics
}

// startPrometheus returns the address of a server that scrapes the targets and has loaded the alert rules.
func startPrometheus(t *testing.T, binary string, targets []string) string {
	t.Helper()
	rules, err := filepath.Abs(alertRules)
	must(t, err)
	dir, address := t.TempDir(), freeAddress(t)
	config := fmt.Sprintf("rule_files: [%q]\nscrape_configs:\n- { job_name: snowflaked, scrape_interval: 1s, static_configs: [targets: ['%s']] }\n",
		rules, strings.Join(targets, "', '"))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	server := exec.CommandContext(t.Context(), binary, "--config.file", filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path", dir, "--web.listen-address", address, "--log.level", "error")
	server.Stderr = t.Output()
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test has killed it
	return address
}

func fetch(address, path string) ([]byte, error) {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

// awaitData fills in the dashboard's variables as Grafana does, and waits until the query gives a number.
func awaitData(t *testing.T, prometheus, query string) {
	t.Helper()
	query = strings.NewReplacer("$job", "snowflaked", "$instance", ".*", "$__rate_interval", "1m").Replace(query)
	daemontest.Eventually(t, query, func() error {
		body, err := fetch(prometheus, "/api/v1/query?query="+url.QueryEscape(query))
		if err != nil {
			return err
		}
		var answer struct {
			Data struct {
				Result []struct{ Value [2]json.RawMessage }
			}
		}
		must(t, json.Unmarshal(body, &answer))
		if results := answer.Data.Result; len(results) == 0 || string(results[0].Value[1]) == `"NaN"` {
			return errors.New("no data")
		}
		return nil
	})
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(read(t, "snowflaked.json")), &dashboard))
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)"))
		}
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func TestPrometheusAnswersEveryQueryAboutARealFleet(t *testing.T) {
	binary := os.Getenv("TEST_PROMETHEUS_BINARY")
	if binary == "" {
		t.Skip("needs Prometheus; run .ci/monitoring")
	}
	fleet := append(startFleet(t), startMember(t))
	prometheus := startPrometheus(t, binary, fleet)

	queries := dashboardQueries(t)
	for _, query := range queries {
		awaitData(t, prometheus, query)
	}
	t.Logf("%d queries of the dashboard gave data", len(queries))

	// The rules' own tests make up their series, and would not notice a metric that the daemon lacks.
	for _, name := range regexp.MustCompile(`\b(snowflaked|process)_\w+`).FindAllString(read(t, alertRules), -1) {
		awaitData(t, prometheus, name)
	}
	awaitData(t, prometheus, `snowflaked_members == 1 and snowflaked_members_healthy == 1`)
	awaitData(t, prometheus, fmt.Sprintf(`snowflaked_free_slots{instance=%q} == 1021`, fleet[2]))
	awaitData(t, prometheus, fmt.Sprintf(`ALERTS{alertname="SnowflakedClockOff", instance=%q} and on () count(ALERTS) == 1`, fleet[2]))

	metrics, err := fetch(fleet[3], "/metrics")
	must(t, err)
	lint := exec.Command(filepath.Join(filepath.Dir(binary), "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(string(metrics))
	if findings, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, findings)
	}
}
