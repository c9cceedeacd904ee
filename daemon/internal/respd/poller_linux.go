//go:build !portable

package respd

import (
	"errors"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// shortWaitMs covers a write to etcd, so that a loop which serves counters counts as busy.
	shortWaitMs = 20
	// A loop is busy while over four in five of its waits are short.
	busyPace, maxPace, longWaitCost = 8, 32, 4
)

// poller is level-triggered epoll.
type poller struct {
	fd     int
	spare  bool // another processor can run goroutines while the loop holds one
	pace   int  // rises with each short wait, and falls faster with each long one
	events [256]unix.EpollEvent
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &poller{fd: fd, spare: runtime.GOMAXPROCS(0) > 1}, err
}

func (p *poller) close() { _ = unix.Close(p.fd) }

func (p *poller) control(operation, fd int, want interest) error {
	masks := [...]uint32{wantNothing: 0, wantRead: unix.EPOLLIN, wantWrite: unix.EPOLLOUT, wantRead | wantWrite: unix.EPOLLIN | unix.EPOLLOUT}
	return unix.EpollCtl(p.fd, operation, fd, &unix.EpollEvent{Events: masks[want], Fd: int32(fd)})
}

func (p *poller) add(fd int) error { return p.control(unix.EPOLL_CTL_ADD, fd, wantRead) }

func (p *poller) change(fd int, want interest) error { return p.control(unix.EPOLL_CTL_MOD, fd, want) }

func (p *poller) remove(fd int) { _ = p.control(unix.EPOLL_CTL_DEL, fd, wantNothing) }

// wait appends the events that come within timeoutMs; -1 sets no limit. It may return early with none.
func (p *poller) wait(ready []event, timeoutMs int) (_ []event, err error) {
	var n int
	var wasShort bool
	if timeoutMs == 0 || p.spare && p.pace >= busyPace {
		// Sleeping behind the scheduler's back keeps the loop on its thread, and spares the runtime's monitor
		// from polling for idle processors. With less load it would only keep the monitor awake.
		if timeoutMs < 0 || timeoutMs > shortWaitMs {
			timeoutMs = shortWaitMs
		}
		n, err = p.take(timeoutMs)
		wasShort = n > 0 || timeoutMs == 0
	} else {
		start := time.Now()
		n, err = unix.EpollWait(p.fd, p.events[:], timeoutMs)
		wasShort = n > 0 && time.Since(start).Milliseconds() < shortWaitMs
	}
	if errors.Is(err, unix.EINTR) { // the scheduler, too, interrupts a wait
		err = nil
	}
	if wasShort {
		p.pace = min(p.pace+1, maxPace)
	} else {
		p.pace = max(p.pace-longWaitCost, 0)
	}
	for _, e := range p.events[:max(n, 0)] {
		ready = append(ready, event{fd: int(e.Fd), readable: e.Events&unix.EPOLLIN != 0, hungUp: e.Events&(unix.EPOLLHUP|unix.EPOLLERR) != 0})
	}
	return ready, err
}

// take is epoll_wait without the scheduler.
func (p *poller) take(timeoutMs int) (int, error) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), uintptr(timeoutMs), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// The sockets never block, so the scheduler need not hear of these calls,
// and recvfrom and sendto skip the file layer's checks that read and write go through.

func receive(fd int, buffer []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0, 0, 0)
	return int(n), errno
}

func send(fd int, data []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}
