package etcdtest

import "syscall"

// endWithParent leaves no etcd behind when a test binary crashes or times out.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
