package clusterkey_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"time"

	"snowflaked/registry/embedded/clusterkey"
)

// shakeHands returns what each end makes of the other, with their clocks set apart by skew.
func shakeHands(t *testing.T, client, server clusterkey.Keys, skew time.Duration) (clientErr, serverErr error) {
	t.Helper()
	settings := func(keys clusterkey.Keys, off time.Duration) *tls.Config {
		credentials, err := keys.Issue("")
		if err != nil {
			t.Fatal(err)
		}
		config, err := credentials.TLS()
		if err != nil {
			t.Fatal(err)
		}
		config.Time = func() time.Time { return time.Now().Add(off) }
		return config
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", settings(server, -skew))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	raw, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	done := make(chan error)
	go func() { done <- accepted.(*tls.Conn).Handshake() }()
	return clusterkey.Explain(tls.Client(raw, settings(client, skew)).Handshake()), <-done
}

func TestHostsAcceptEachOtherOnlyIfTheyShareAKeyWhateverTheirClocksRead(t *testing.T) {
	old, next, other := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32), bytes.Repeat([]byte{3}, 32)
	const fiftyYears = 50 * 365 * 24 * time.Hour
	for _, pair := range [][2]clusterkey.Keys{{{old}, {old}}, {{old}, {next, old}}, {{old, next}, {next}}, {{other, old}, {next, old}}} {
		if clientErr, serverErr := shakeHands(t, pair[0], pair[1], fiftyYears); clientErr != nil || serverErr != nil {
			t.Errorf("with a shared key, the client says %v and the server %v", clientErr, serverErr)
		}
	}
	if clientErr, serverErr := shakeHands(t, clusterkey.Keys{other}, clusterkey.Keys{old, next}, 0); !errors.Is(clientErr, clusterkey.ErrMismatch) || serverErr == nil {
		t.Errorf("with another key, the client says %v and the server %v", clientErr, serverErr)
	}
}
