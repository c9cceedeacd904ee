package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"snowflaked/api"
	"snowflaked/api/client"
)

// socketFlag is the flags that say how a command reaches the daemon, and as whom.
type socketFlag struct {
	path, address  string
	user, password string
	useTLS         bool
	authorities    *x509.CertPool
}

func defineSocket(flags *pflag.FlagSet) *socketFlag {
	s := &socketFlag{}
	flags.Func("socket", "`path` of the daemon's socket (default: "+api.SystemSocket+", else this user's)", s.setPath)
	flags.StringVar(&s.address, "address", "", "`host:port` of a daemon that was started with --listen, in place of --socket")
	flags.BoolVar(&s.useTLS, "tls", false, "connect to --address with TLS")
	flags.Func("tls-ca", "`file` with the authority that signed the daemon's certificate; implies --tls (default: the system's)", s.readAuthorities)
	flags.StringVar(&s.user, "user", "", "`name` to log in to the daemon with")
	flags.Func("password-file", "`file` with that user's password", s.readPassword)
	return s
}

func (s *socketFlag) setPath(path string) error {
	if api.CheckSocketPath(path) != nil {
		return errors.New("it takes a file's path; for TCP, start the daemon with --listen and give this command --address")
	}
	s.path = path
	return nil
}

func (s *socketFlag) readAuthorities(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	s.authorities = x509.NewCertPool()
	if !s.authorities.AppendCertsFromPEM(text) {
		return errors.New("the file holds no PEM certificate")
	}
	return nil
}

func (s *socketFlag) readPassword(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	s.password = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if s.password == "" {
		return errors.New("the file is empty")
	}
	return nil
}

func (s *socketFlag) options(patience time.Duration) client.Options {
	options := client.Options{Socket: s.path, Address: s.address, User: s.user, Password: s.password, Patience: patience, Timeout: answerLimit}
	if s.useTLS || s.authorities != nil {
		options.TLS = &tls.Config{RootCAs: s.authorities}
	}
	return options
}

func (s *socketFlag) client(patience time.Duration) *client.Client {
	return client.New(s.options(patience))
}

func (s *socketFlag) status(ctx context.Context) (api.Status, error) {
	const limit = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	daemon := s.client(once)
	defer daemon.Close()
	status, err := daemon.Status(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: it did not answer within %s; look at its log, and restart it", client.ErrUnreachable, limit)
	}
	return status, err
}
