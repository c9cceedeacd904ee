package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry/etcdconn"
)

// Settings says which slots a daemon may take and for how long.
type Settings = keeper.Settings

// SettingsError means that the settings do not fit the layout.
type SettingsError = keeper.SettingsError

// Defaults, and limits on the settings.
const (
	DefaultLeaseTTL     = 10 * time.Second
	DefaultMaxClockWait = 10 * time.Millisecond
	DefaultSocketMode   = fs.FileMode(0o660)

	DefaultMemoryDir = statedir.DefaultMemoryDir

	MaxSlots = keeper.MaxSlots
)

// Config is everything that a daemon is told.
type Config struct {
	Settings
	// With neither Etcd nor BuiltIn, the daemon is standalone.
	Etcd       *etcdconn.Backend
	BuiltIn    *BuiltIn
	EtcdPrefix string
	// QuotaBytes is the embedded etcd's quota.
	QuotaBytes int64
	StateDir   string
	// MemoryDir is memory-backed storage for the live record. If it is empty, there is none.
	MemoryDir    string
	MaxClockWait time.Duration
	Sockets      SocketConfig
	Version      string
	Log          hclog.Logger

	// HostName is the name that slots and whois show: the system's unless set.
	HostName string
	// NoBackup keeps the host from being chosen to keep one.
	NoBackup bool
	// Clock is the host's unless set.
	Clock clockguard.Clock
	// WrapDisk, if set, stands between the daemon and its state directory.
	WrapDisk func(statedir.Disk) statedir.Disk
}

// Check returns an error that names the first setting out of range.
func (c Config) Check() error {
	const maxHostName = 253 // as in DNS
	hostName := strings.TrimSpace(c.HostName)
	switch {
	case c.Slots < 1 || c.Slots > MaxSlots:
		return fmt.Errorf("--slots must be from 1 to %d", MaxSlots)
	case c.LeaseTTL < time.Second || c.LeaseTTL > time.Hour:
		return errors.New("--lease-ttl must be from 1s to 1h")
	case c.Reserve != 0 && (c.Reserve < time.Second || c.Reserve > 7*24*time.Hour):
		return errors.New("--reserve must be from 1s to 168h")
	case c.MaxClockWait < 0 || c.MaxClockWait > time.Minute:
		return errors.New("--max-clock-wait must be from 0 to 1m")
	case len(hostName) > maxHostName || !utf8.ValidString(hostName) || api.Printable(hostName) != hostName:
		return fmt.Errorf("--host-name must be printable text of at most %d bytes", maxHostName)
	case c.StateDir == "":
		return errors.New("this user has no home directory to keep the state in; set --state-dir")
	}
	if err := c.Settings.Check(); err != nil {
		return err
	}
	return c.Sockets.Check()
}

// DefaultStateDir is where a daemon started by hand keeps its state, or "" if the user has no home.
func DefaultStateDir() string {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "snowflaked")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "snowflaked")
}

// HostAddress returns the first IPv4 address of an interface that is up, or else the first IPv6 one.
// Loopback and link-local addresses are the same on many hosts, and do not count.
func HostAddress() (found netip.Addr, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return found, fmt.Errorf("--worker ip: %w", err)
	}
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs() // one that has just vanished has none
		for _, address := range addresses {
			prefix, _ := netip.ParsePrefix(address.String())
			if ip := prefix.Addr(); candidate.Flags&net.FlagUp != 0 && candidate.Flags&net.FlagLoopback == 0 && ip.IsGlobalUnicast() &&
				(!found.IsValid() || ip.Is4() && !found.Is4()) {
				found = ip
			}
		}
	}
	if !found.IsValid() {
		return found, errors.New("--worker ip: this host has no network address; bring its network up, or give --worker a number")
	}
	return found, nil
}
