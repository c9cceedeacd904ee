package client_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"snowflaked/api/client"
	"snowflaked/api/resp"
)

// server plays a daemon that misbehaves. The tests with a real one are in daemon/internal/clienttest.
type server struct {
	net.Listener

	mu    sync.Mutex
	conns []net.Conn
	heard []string
}

// script returns the raw reply to a request, or "" for none.
type script func(request string) string

func silent(string) string { return "" }

func listen(t *testing.T, network string) net.Listener {
	t.Helper()
	address := "127.0.0.1:0"
	if network == "unix" {
		dir, err := os.MkdirTemp("", "client") //nolint:usetesting // t.TempDir can be too long for a socket
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		address = filepath.Join(dir, "ids.sock")
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// listenTLS also returns settings that trust its certificate.
func listenTLS(t *testing.T) (net.Listener, *tls.Config) {
	t.Helper()
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AddCert(lender.Certificate())
	return tls.NewListener(listen(t, "tcp"), &tls.Config{Certificates: lender.TLS.Certificates}), trusting
}

func serve(t *testing.T, listener net.Listener, answer script) *server {
	s := &server{Listener: listener}
	t.Cleanup(func() {
		_ = s.Close()
		s.hangUp()
	})
	go func() {
		for conn, err := s.Accept(); err == nil; conn, err = s.Accept() {
			s.mu.Lock()
			s.conns = append(s.conns, conn)
			s.mu.Unlock()
			go s.talk(conn, answer)
		}
	}()
	return s
}

func (s *server) talk(conn net.Conn, answer script) {
	in := bufio.NewReader(conn)
	// A request is written like an array reply.
	for array, err := resp.ReadReply(in); err == nil; array, err = resp.ReadReply(in) {
		var words []string
		for _, item := range array.Items {
			words = append(words, item.Text)
		}
		request := strings.Join(words, " ")
		s.mu.Lock()
		s.heard = append(s.heard, request)
		s.mu.Unlock()
		_, _ = conn.Write([]byte(answer(request)))
	}
}

func (s *server) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
}

func (s *server) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.heard)
}

func (s *server) client(t *testing.T, options client.Options) *client.Client {
	if s.Addr().Network() == "unix" {
		options.Socket = s.Addr().String()
	} else {
		options.Address = s.Addr().String()
	}
	c := client.New(options)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// obliging accepts every login, and answers with the number 7 or with IDs from 7 up.
func obliging(request string) string {
	switch command, count, _ := strings.Cut(request, " "); command {
	case "AUTH":
		return "+OK\r\n"
	case "NEXTRUNS":
		return "*1\r\n*3\r\n$1\r\n7\r\n:1\r\n:" + count + "\r\n"
	case "NEXTSEQ":
		if words := strings.Fields(request); len(words) == 4 {
			return obliging("NEXTRUNS " + words[2])
		}
		fallthrough
	default:
		return ":7\r\n"
	}
}
