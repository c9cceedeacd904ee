package member

import (
	"context"
	"os"
	"os/exec"
)

// ownCommand runs this binary.
func ownCommand(ctx context.Context, argument string) *exec.Cmd {
	path, _ := os.Executable() // if it is empty, Start fails
	return exec.CommandContext(ctx, path, argument)
}
