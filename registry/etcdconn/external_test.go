package etcdconn_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"snowflaked/registry/etcdconn"

	"github.com/hashicorp/go-hclog"
)

// A stored claim is resumed without etcd only under the same name, so spelling must not change it.
func TestEndpointsHaveOneNameHoweverTheyAreSpelled(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"127.0.0.1":                      "http://127.0.0.1:2379",
		"HTTP://LocalHost:2379/":         "http://localhost:2379",
		"https://[::1]":                  "https://[::1]:2379",
		"localhost:2,localhost:1":        "http://localhost:1,http://localhost:2",
		"localhost:1,http://localhost:1": "http://localhost:1",
	} {
		backend, err := etcdconn.External{Endpoints: strings.Split(given, ",")}.Backend(hclog.NewNullLogger())
		if err != nil || backend.Name != "etcd at "+want {
			t.Errorf("%s is %q, %v; want %s", given, backend.Name, err, want)
		}
	}
}

func TestUnsafeOrMistypedEtcdSettingsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	missing, blank := filepath.Join(t.TempDir(), "missing"), filepath.Join(t.TempDir(), "blank")
	check(t, os.WriteFile(blank, []byte("\r\n"), 0o600))
	plain, secure := []string{"http://localhost"}, []string{"https://localhost"}
	for _, test := range []struct {
		settings etcdconn.External
		want     string
	}{
		{etcdconn.External{}, "at least one URL"},
		{etcdconn.External{Endpoints: []string{"http://localhost:1", "https://localhost:2"}}, "mixes http:// and https://"},
		{etcdconn.External{Endpoints: []string{"https://localhost:1", "http://localhost:2"}}, "mixes http:// and https://"},
		{etcdconn.External{Endpoints: []string{"https://localhost:1", "localhost:2"}}, "mixes http:// and https://"},
		{etcdconn.External{Endpoints: []string{""}}, "is not a URL"},
		{etcdconn.External{Endpoints: []string{"redis://localhost"}}, "is not a URL"},
		{etcdconn.External{Endpoints: []string{"localhost/snowflaked"}}, "is not a URL"},
		{etcdconn.External{Endpoints: []string{"localhost:port"}}, "is not a URL"},
		{etcdconn.External{Endpoints: []string{"localhost:23790000"}}, "is not a URL"},
		{etcdconn.External{Endpoints: []string{"http://ids:hunter2@localhost"}}, "--etcd-password-file"},
		{etcdconn.External{Endpoints: plain, CAFile: blank}, "unencrypted"},
		{etcdconn.External{Endpoints: secure, CertFile: blank}, "go together"},
		{etcdconn.External{Endpoints: secure, CAFile: missing}, missing},
		{etcdconn.External{Endpoints: secure, CertFile: blank, KeyFile: blank}, "cannot load the TLS files"},
		{etcdconn.External{Endpoints: plain, User: "ids"}, "go together"},
		{etcdconn.External{Endpoints: plain, User: "ids", PasswordFile: missing}, missing},
		{etcdconn.External{Endpoints: plain, User: "ids", PasswordFile: blank}, "is empty"},
	} {
		_, err := test.settings.Backend(hclog.NewNullLogger())
		if got := fmt.Sprint(err); !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v gives %q, want %q", test.settings, got, test.want)
		}
	}
}
