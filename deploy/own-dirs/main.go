// Command own-dirs gives directories to a user. It is the DaemonSet's init container:
// Kubernetes creates a hostPath directory for root, and the image has no chown.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

func main() {
	owner := pflag.Int("owner", 0, "the `id` of the user and of the group")
	pflag.Parse()
	if *owner <= 0 || pflag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: own-dirs --owner ID DIRECTORY...")
		os.Exit(2)
	}
	for _, dir := range pflag.Args() {
		if err := os.Lchown(dir, *owner, *owner); err != nil {
			fmt.Fprintln(os.Stderr, "own-dirs:", err)
			os.Exit(1)
		}
	}
}
