//go:build unix

package client

import (
	"errors"
	"net"
	"syscall"
)

// hungUp reports whether the daemon closed an idle TCP connection. A write to one succeeds,
// so without this look the first counter write after a restart would be uncertain.
// A write to a closed Unix socket fails by itself.
func (c *connection) hungUp() bool {
	tcp, ok := c.raw.(*net.TCPConn)
	if !ok {
		return false
	}
	socket, err := tcp.SyscallConn()
	if err != nil {
		return true
	}
	quiet := false
	err = socket.Control(func(fd uintptr) {
		var unasked [1]byte
		_, err := syscall.Read(int(fd), unasked[:]) // Go's sockets do not block
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return err != nil || !quiet
}
