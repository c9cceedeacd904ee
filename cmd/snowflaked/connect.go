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
	"snowflaked/daemon"
)

// socketFlag is the flags that say how a command reaches the daemon, and as whom.
type socketFlag struct {
	path           socketPath
	address        string
	fallbacks      *string // with commas between
	user, password string
	useTLS         bool
	authorities    *x509.CertPool
}

func defineSocket(flags *pflag.FlagSet) *socketFlag {
	s := &socketFlag{fallbacks: new(string)}
	flags.StringVar(&s.address, "address", "", "`host:port` of a daemon that was started with --listen, in place of --socket")
	flags.Var(&s.path, "socket", "`path` of the daemon's socket (default: "+api.SystemSocket+", else this user's)")
	// Variables are read in this order, so of the two variables the address wins.
	ignoreVariableAfter(flags, "address", "socket")
	ignoreVariableAfter(flags, "socket", "address")
	flags.BoolVar(&s.useTLS, "tls", false, "connect to --address with TLS")
	flags.Func("tls-ca", "`file` with the authority that signed the daemon's certificate; implies --tls (default: the system's)", s.readAuthorities)
	flags.StringVar(&s.user, "user", "", "`name` to log in to the daemon with")
	flags.Func("password-file", "`file` with that user's password", s.readPassword)
	return s
}

// defineSocketWithFallbacks is for a command that any daemon of the cluster can serve.
func defineSocketWithFallbacks(flags *pflag.FlagSet) *socketFlag {
	fallbacks := flags.String("fallback-addresses", "", "`host:port` of other daemons of the same cluster, with commas between, for while this one is away or refusing")
	// A daemon that is named on the command line may be of another cluster than the variable's.
	ignoreVariableAfter(flags, "fallback-addresses", "socket", "address")
	s := defineSocket(flags)
	s.fallbacks = fallbacks
	return s
}

type socketPath string

func (p *socketPath) String() string { return string(*p) }

func (p *socketPath) Type() string { return "string" }

func (p *socketPath) Set(path string) error {
	if api.CheckSocketPath(path) != nil {
		return errors.New("it takes a file's path; for TCP, start the daemon with --listen and give this command --address")
	}
	*p = socketPath(path)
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
	options := client.Options{Socket: string(s.path), Address: s.address, User: s.user, Password: s.password, Patience: patience, Timeout: answerLimit}
	options.FallbackAddresses = []string{*s.fallbacks} // never nil, or the client would read the variable for every command
	if s.useTLS || s.authorities != nil {
		options.TLS = &tls.Config{RootCAs: s.authorities}
	}
	return options
}

// operatorOptions logs in as the operator, if no login was given and this user may read the daemon's state directory.
func (s *socketFlag) operatorOptions(patience time.Duration) client.Options {
	options := s.options(patience)
	if s.address == "" && s.user == "" && s.password == "" {
		status, _ := s.status(context.Background()) // the command itself will meet the failure, and report it
		options.User, options.Password = daemon.OperatorLogin(status.StateDir)
	}
	return options
}

func (s *socketFlag) client(patience time.Duration) *client.Client {
	return client.New(s.operatorOptions(patience))
}

func (s *socketFlag) status(ctx context.Context) (api.Status, error) {
	const limit = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	local := client.New(s.options(once))
	defer local.Close()
	status, err := local.Status(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: it did not answer within %s; look at its log, and restart it", client.ErrUnreachable, limit)
	}
	return status, err
}
