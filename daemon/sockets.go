package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"snowflaked/api"
)

const httpSocketName = "http.sock"

// SocketConfig says where a daemon listens.
type SocketConfig struct {
	// IDs is the user's socket if empty, and HTTP is beside it if empty.
	IDs, HTTP string
	Mode      fs.FileMode
	// Group, if set, is the group id to give the sockets.
	Group *int
	// Inherited holds listening sockets from a service manager, which take the place of paths.
	Inherited []*os.File
	// Metrics, if set, is a TCP address for /metrics and /healthz.
	Metrics string
	// UsersFile, if set, says who may do what on every socket but that for metrics.
	UsersFile string
	// Listen, if set, is a TCP address on which to serve the same as on IDs. It needs UsersFile.
	Listen string
	// CertFile and KeyFile, if set, make Listen require TLS.
	CertFile, KeyFile string
}

// Check returns an error that names the first setting or file that cannot be used.
func (c SocketConfig) Check() error {
	if api.CheckSocketPath(c.IDs) != nil || api.CheckSocketPath(c.HTTP) != nil {
		return errors.New("--socket and --http-socket take a file's path, not a network address; to serve on TCP, use --listen with --users-file")
	}
	_, err := openAccess(c, hclog.NewNullLogger())
	return err
}

type sockets struct {
	log           hclog.Logger
	ids, tcp      *os.File
	idsPath       string
	http, metrics net.Listener
	undo          []func()
}

func (s *sockets) close() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
}

func openSockets(config SocketConfig, log hclog.Logger) (_ *sockets, err error) {
	s := &sockets{log: log}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	httpFile, err := s.inherit(config)
	if err != nil {
		return nil, err
	}
	if s.ids == nil {
		s.idsPath = cmp.Or(config.IDs, api.UserSocket())
		if s.ids, err = s.listen(s.idsPath, "--socket", config); err != nil {
			return nil, err
		}
	}
	if httpFile == nil {
		httpFile, err = s.listen(cmp.Or(config.HTTP, filepath.Join(filepath.Dir(s.idsPath), httpSocketName)), "--http-socket", config)
		if err != nil && config.HTTP != "" {
			return nil, err
		} else if err != nil {
			log.Warn("not serving HTTP", "cause", err.Error()) // nobody asked for it, and IDs matter more
		}
	}
	if httpFile != nil {
		if s.http, err = net.FileListener(httpFile); err != nil {
			return nil, err
		}
		s.undo = append(s.undo, func() { _ = s.http.Close() })
		if !slices.Contains(config.Inherited, httpFile) {
			_ = httpFile.Close() // so that closing the listener refuses new clients
		}
	}
	if config.Listen != "" {
		if err := s.listenTCP(config); err != nil {
			return nil, fmt.Errorf("--listen: %w; give a free address of this host, such as 127.0.0.1:7379", err)
		}
	}
	if config.Metrics != "" {
		if s.metrics, err = net.Listen("tcp", config.Metrics); err != nil {
			return nil, fmt.Errorf("--metrics-listen: %w; give a free address such as 127.0.0.1:9477", err)
		}
		s.undo = append(s.undo, func() { _ = s.metrics.Close() })
	}
	return s, nil
}

func (s *sockets) listenTCP(config SocketConfig) error {
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false) // older kernels refuse it the options that each connection gets
	listener, err := plainTCP.Listen(context.Background(), "tcp", config.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.tcp, err = listener.(*net.TCPListener).File(); err != nil {
		return err
	}
	s.undo = append(s.undo, func() { _ = s.tcp.Close() })
	address, encrypted := listener.Addr().(*net.TCPAddr), config.CertFile != ""
	s.log.Info("listening on TCP", "address", address.String(), "tls", encrypted)
	if !encrypted && !address.IP.IsLoopback() {
		s.log.Warn("passwords cross the network unencrypted; give --listen-cert and --listen-key")
	}
	return nil
}

// inherit tells the sockets apart by their paths, so that one socket unit can pass both.
func (s *sockets) inherit(config SocketConfig) (httpFile *os.File, err error) {
	for _, file := range config.Inherited {
		name, _ := unix.Getsockname(int(file.Fd()))
		address, local := name.(*unix.SockaddrUnix)
		switch {
		case !local:
			return nil, errors.New("the service manager passed a socket that is not a Unix socket; for TCP, use --listen")
		case file.Name() == "http" || filepath.Base(address.Name) == httpSocketName || address.Name == config.HTTP:
			httpFile = file
		case s.ids != nil:
			return nil, fmt.Errorf("the service manager passed both %s and %s; name the HTTP one with --http-socket", s.idsPath, address.Name)
		default:
			s.ids, s.idsPath = file, address.Name
		}
	}
	return httpFile, nil
}

func (s *sockets) listen(path, flag string, config SocketConfig) (*os.File, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket path %s is too long (%d bytes; the system allows %d); choose a shorter %s", path, len(path), limit, flag)
	}
	file, err := s.takePath(path, config)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another %s", path, err, flag)
	}
	return file, nil
}

var errSocketInUse = errors.New("it is in use by a running daemon")

func (s *sockets) takePath(path string, config SocketConfig) (*os.File, error) {
	dir, private := filepath.Dir(path), filepath.Dir(path) == filepath.Dir(api.UserSocket())
	dirMode := fs.FileMode(0o755)
	if private {
		dirMode = 0o700
	}
	err := os.MkdirAll(dir, dirMode)
	if err == nil && private {
		err = api.CheckPrivate(dir)
	}
	if err != nil {
		return nil, err
	}
	// The lock keeps two daemons that start together from both taking the socket for stale.
	lock, err := os.OpenFile(path+".lock", os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	s.undo = append(s.undo, func() { _ = lock.Close() })
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, errSocketInUse
	}
	if err := s.removeStale(path); err != nil {
		return nil, err
	}
	return s.bind(path, config)
}

func (s *sockets) removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("something that is not a socket is there")
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
		return errSocketInUse
	} else if !errors.Is(err, unix.ECONNREFUSED) {
		return err
	}
	s.log.Info("replacing a stale socket, left by a daemon that did not stop cleanly", "socket", path)
	return os.Remove(path)
}

// bind sets the mode before it listens, which net.Listen cannot, so that nobody slips in between.
func (s *sockets) bind(path string, config SocketConfig) (*os.File, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	s.undo = append(s.undo, func() { _ = file.Close() })
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		return nil, err
	}
	s.undo = append(s.undo, func() { _ = os.Remove(path) })
	if config.Group != nil {
		if err := os.Chown(path, -1, *config.Group); err != nil {
			return nil, fmt.Errorf("%w (the daemon's user must be in --socket-group)", err)
		}
	}
	if err := os.Chmod(path, cmp.Or(config.Mode, DefaultSocketMode)); err != nil {
		return nil, err
	}
	const backlog = 65535 // the kernel lowers it to its own limit
	return file, unix.Listen(fd, backlog)
}
