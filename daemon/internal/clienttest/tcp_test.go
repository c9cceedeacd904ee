package clienttest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
)

func TestAUserOverTLSGetsItsGrantsAndNoMore(t *testing.T) {
	t.Parallel()
	host, dir, ctx := daemontest.New(t), t.TempDir(), t.Context()
	sockets := &host.Config.Sockets
	sockets.Listen, sockets.UsersFile = "127.0.0.1:0", filepath.Join(dir, "users.acl")
	sockets.CertFile, sockets.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	trust := daemontest.WriteCertificate(t, sockets.CertFile, sockets.KeyFile)
	users := "user default on nopass ~* +@all\nuser orders on >secret ~orders:* +nextruns +incr\n"
	if err := os.WriteFile(sockets.UsersFile, []byte(users), 0o600); err != nil {
		t.Fatal(err)
	}
	address := host.Start().Log.TCPAddress(t)
	as := func(user, password string) *client.Client {
		c := client.New(client.Options{Address: address, TLS: trust, User: user, Password: password, Patience: time.Minute})
		t.Cleanup(func() { _ = c.Close() })
		return c
	}

	orders := as("orders", "secret")
	if ids, err := orders.NextN(ctx, 5000); err != nil || len(ids) != 5000 {
		t.Errorf("got %d IDs, %v", len(ids), err)
	}
	if value, err := orders.Incr(ctx, "orders:1"); value != 1 || err != nil {
		t.Errorf("got %d, %v", value, err)
	}
	for code, c := range map[api.Code]*client.Client{api.NoPerm: orders, api.WrongPass: as("orders", "guess"), api.NoAuth: as("", "")} {
		if _, err := c.Incr(ctx, "invoices"); !errors.Is(err, code) {
			t.Errorf("want %s, got %v", code, err)
		}
	}
}
