package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
)

func TestEachNewConnectionLogsInAndAWriteAfterAHangUpIsCertain(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the client cannot see there that an idle connection was closed")
	}
	encrypted, trusting := listenTLS(t)
	for s, settings := range map[*server]*tls.Config{
		serve(t, listen(t, "unix"), obliging): nil, serve(t, listen(t, "tcp"), obliging): nil, serve(t, encrypted, obliging): trusting,
	} {
		c := s.client(t, client.Options{User: "orders", Password: "two words", TLS: settings, Patience: -1, Timeout: ages})
		for _, name := range []string{"a", "b", "c"} {
			if _, err := c.Incr(context.Background(), name); err != nil {
				t.Fatal(err)
			}
			if name == "b" {
				s.hangUp()
				time.Sleep(brief) // for the news to cross the loopback
			}
		}
		if want := []string{"AUTH orders two words", "INCR a", "INCR b", "AUTH orders two words", "INCR c"}; !slices.Equal(s.requests(), want) {
			t.Errorf("heard %q", s.requests())
		}
	}
}

func TestNothingFollowsARefusedLogin(t *testing.T) {
	t.Parallel()
	s := serve(t, listen(t, "tcp"), func(string) string { return "-WRONGPASS no\r\n" })
	err := together(withDeadline(t), t, s.client(t, client.Options{Password: "guess"}), calls["Incr"], 1)[0]
	if !errors.Is(err, api.Code("WRONGPASS")) || errors.Is(err, api.Uncertain) || !slices.Equal(s.requests(), []string{"AUTH default guess"}) {
		t.Errorf("got %v after %q", err, s.requests())
	}
}

func TestAnUntrustedDaemonGetsNoPasswordAndNoSecondTry(t *testing.T) {
	t.Parallel()
	encrypted, _ := listenTLS(t)
	s := serve(t, encrypted, obliging)
	err := together(withDeadline(t), t, s.client(t, client.Options{Password: "secret", TLS: &tls.Config{}}), calls["Incr"], 1)[0]
	var untrusted *tls.CertificateVerificationError
	if !errors.As(err, &untrusted) || len(s.requests()) > 0 {
		t.Errorf("got %v after %q", err, s.requests())
	}
}

func TestAHungHandshakeIsAnError(t *testing.T) {
	t.Parallel()
	neverAccepts := listen(t, "tcp")
	defer neverAccepts.Close()
	c := client.New(client.Options{Address: neverAccepts.Addr().String(), TLS: &tls.Config{}, Patience: brief})
	defer c.Close()
	if err := together(context.Background(), t, c, calls["Incr"], 1)[0]; !errors.Is(err, client.ErrUnreachable) || errors.Is(err, api.Uncertain) {
		t.Errorf("got %v", err)
	}
}

func TestOptionsThatCannotWorkSayWhyAtOnce(t *testing.T) {
	t.Setenv("SNOWFLAKED_SOCKET", "localhost:6380")
	for options, want := range map[*client.Options]string{
		{}:                                      "--listen",
		{Socket: "127.0.0.1:6380"}:              "--listen",
		{Socket: " [::1]:6380 "}:                "--listen",
		{Socket: "redis://:secret@localhost/0"}: "--listen",
		{Socket: "a.sock", Address: "localhost:1"}:                                                    "not both",
		{Socket: "a.sock", TLS: &tls.Config{}}:                                                        "needs an Address",
		{Socket: "a.sock", FallbackAddresses: []string{"localhost:1", "redis://:secret@localhost:1"}}: "fallback address 2 must be",
		{Address: "localhost"}:                                                                        "host and a port",
		{Address: "localhost:70000"}:                                                                  "host and a port",
		{Address: "/run/snowflaked/ids.sock"}:                                                         "host and a port",
		{Address: "redis://:secret@localhost:1"}:                                                      "host and a port",
	} {
		err := together(withDeadline(t), t, client.New(*options), calls["Next"], 1)[0]
		if !errors.Is(err, api.BadRequest) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", options, err)
		}
	}
	for _, path := range []string{"ids.sock", "./name:1", "/run/a:1", `C:\run\ids.sock`} {
		if err := api.CheckSocketPath(path); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
