package daemontest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// releasedCommit is the last release, beside which new daemons must run.
const releasedCommit = "ecbc329f752a11b12b2c0ec4a5c84766f352bb59"

// ReleasedBinary returns the program that TEST_RELEASED_BINARY names, or else builds the released one
// from the repository's history. It skips the test if there is neither.
func ReleasedBinary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("TEST_RELEASED_BINARY"); path != "" {
		return path
	}
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err == nil {
		err = exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--output", archive, releasedCommit).Run()
	}
	if err != nil {
		t.Skipf("this test needs the released daemon: fetch commit %.7s with git, or set TEST_RELEASED_BINARY (%v)", releasedCommit, err)
	}
	for _, words := range [][]string{{"tar", "-xf", archive}, {"go", "build", "-buildvcs=false", "-o", "released", "./cmd/snowflaked"}} {
		command := exec.Command(words[0], words[1:]...)
		command.Dir = source
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
	}
	return filepath.Join(source, "released")
}
