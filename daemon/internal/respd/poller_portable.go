//go:build !linux || portable

package respd

import (
	"errors"

	"golang.org/x/sys/unix"
)

// poller is poll(2), for development machines. Its cost grows with the number of connections.
// The portable tag selects it on Linux, where the tests run.
type poller struct {
	fds   []unix.PollFd
	index map[int]int
}

func newPoller() (*poller, error) { return &poller{index: map[int]int{}}, nil }

func (p *poller) close() {}

func (p *poller) add(fd int) error {
	p.index[fd], p.fds = len(p.fds), append(p.fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	return nil
}

func (p *poller) change(fd int, want interest) error {
	p.fds[p.index[fd]].Events = [...]int16{wantNothing: 0, wantRead: unix.POLLIN, wantWrite: unix.POLLOUT, wantRead | wantWrite: unix.POLLIN | unix.POLLOUT}[want]
	return nil
}

func (p *poller) remove(fd int) {
	at, last := p.index[fd], len(p.fds)-1
	p.fds[at], p.index[int(p.fds[last].Fd)] = p.fds[last], at
	p.fds = p.fds[:last]
	delete(p.index, fd)
}

// wait appends the events that come within timeoutMs; -1 waits for ever.
func (p *poller) wait(ready []event, timeoutMs int) ([]event, error) {
	if _, err := unix.Poll(p.fds, timeoutMs); errors.Is(err, unix.EINTR) {
		return ready, nil
	} else if err != nil {
		return ready, err
	}
	for _, polled := range p.fds {
		if polled.Revents != 0 {
			ready = append(ready, event{fd: int(polled.Fd), readable: polled.Revents&unix.POLLIN != 0, hungUp: polled.Revents&(unix.POLLHUP|unix.POLLERR) != 0})
		}
	}
	return ready, nil
}

func receive(fd int, buffer []byte) (int, unix.Errno) { return withErrno(unix.Read(fd, buffer)) }

func send(fd int, data []byte) (int, unix.Errno) { return withErrno(unix.Write(fd, data)) }

func withErrno(n int, err error) (int, unix.Errno) {
	errno, _ := errors.AsType[unix.Errno](err)
	return n, errno
}
