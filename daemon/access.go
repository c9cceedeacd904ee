package daemon

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/daemon/internal/respd"
	"snowflaked/daemon/internal/users"
)

// access is the users and the certificate. Either may be nil.
type access struct {
	users       *users.File
	certificate *certificate
}

// openAccess checks the settings for users and TCP, and reads the files that they name.
func openAccess(config SocketConfig, log hclog.Logger) (a access, err error) {
	_, port, _ := net.SplitHostPort(config.Listen)
	switch {
	case config.Listen != "" && config.UsersFile == "":
		return a, errors.New("--listen needs --users-file, because anybody who can reach the port could change every counter")
	case config.Listen != "" && port == "":
		return a, fmt.Errorf("--listen: %q is not an address such as 127.0.0.1:7379, or :7379 for every interface", config.Listen)
	case (config.CertFile == "") != (config.KeyFile == ""):
		return a, errors.New("--listen-cert and --listen-key go together; give both or neither")
	case config.CertFile != "" && config.Listen == "":
		return a, errors.New("--listen-cert needs --listen; the Unix sockets do not use TLS")
	}
	if config.UsersFile != "" {
		a.users = &users.File{Path: config.UsersFile, Commands: respd.CommandNames(), OperatorPassword: rand.Text()}
		if err := a.loadUsers(log); err != nil {
			return a, fmt.Errorf("--users-file: %w", err)
		}
	}
	if config.CertFile != "" {
		a.certificate = &certificate{certFile: config.CertFile, keyFile: config.KeyFile, log: log}
		if err := a.certificate.read(); err != nil {
			return a, fmt.Errorf("--listen-cert and --listen-key: %w", err)
		}
	}
	return a, nil
}

func (a access) loadUsers(log hclog.Logger) error {
	if err := a.users.Load(); err != nil {
		return err
	}
	if places := a.users.Table().PassedOver; len(places) > 0 {
		const shown = 10
		log.Warn("passing over rules in the users file for commands that snowflaked lacks, selectors, and %R~ or %W~ patterns",
			"rules", len(places), "at", strings.Join(places[:min(len(places), shown)], "; "))
	}
	return nil
}

const operatorPasswordFile = "operator-password"

// storeOperatorPassword lets the command line log in if it can read the state directory.
// Whoever can do that can change the daemon's state anyway. The peer's uid would not do: a container may run as root.
func (a access) storeOperatorPassword(stateDir string) error {
	path := filepath.Join(stateDir, operatorPasswordFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if a.users == nil {
		return nil
	}
	return os.WriteFile(path, []byte(a.users.OperatorPassword), 0o600)
}

// OperatorLogin returns the login that allows everything on the socket of the daemon with that state directory.
// It is empty unless the daemon has a users file and the caller may read the directory.
func OperatorLogin(stateDir string) (user, password string) {
	text, err := users.ReadSmallFile(filepath.Join(stateDir, operatorPasswordFile))
	if err != nil || stateDir == "" || len(text) == 0 {
		return "", ""
	}
	return users.OperatorName, string(text)
}

// Reload reads the users file and the certificate again. A file that is bad is logged, and its last reading stays in force.
func (d *Daemon) Reload() {
	if certificate := d.access.certificate; certificate != nil {
		certificate.current(0)
	}
	if d.access.users == nil {
		d.log.Info("nothing to reload: no users file is in use")
		return
	}
	if err := d.access.loadUsers(d.log); err != nil {
		d.log.Error("cannot reload the users file; keeping the earlier users", "cause", err.Error())
		return
	}
	d.front.Wake()
	d.log.Info("reloaded the users file")
}

// certificate follows a pair of files as they are renewed.
type certificate struct {
	certFile, keyFile string
	log               hclog.Logger

	mu      sync.Mutex
	pair    *tls.Certificate
	readAt  time.Time
	failing bool
}

func (c *certificate) read() error {
	c.readAt = time.Now()
	chain, chainErr := users.ReadSmallFile(c.certFile)
	key, keyErr := users.ReadSmallFile(c.keyFile)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err == nil {
		c.pair = &pair
	}
	return err
}

// current returns the last good pair. The two files do not match while one has been replaced and the other not yet.
func (c *certificate) current(maxAge time.Duration) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) >= maxAge {
		err := c.read()
		if err != nil && !c.failing {
			c.log.Warn("cannot reload --listen-cert and --listen-key; keeping the earlier pair", "cause", err.Error())
		}
		c.failing = err != nil
	}
	return c.pair
}

// tlsConfig returns nil for a nil certificate.
func (c *certificate) tlsConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current(time.Second), nil },
	}
}
