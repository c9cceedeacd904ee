package member

import (
	"context"
	"os"
	"os/exec"
	"syscall"
)

// ownCommand runs this very binary, also after an upgrade has replaced its file.
func ownCommand(ctx context.Context, argument string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/proc/self/exe", argument)
	command.Args[0], command.SysProcAttr = os.Args[0], &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}
