//go:build containers

package containertest

import (
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"snowflaked/api"
)

const nativeArch = runtime.GOARCH

type imageConfig struct {
	User                 string
	Env, Entrypoint, Cmd []string
}

type image struct {
	Architecture string
	Config       imageConfig
}

func readImage(t *testing.T, arch string) (i image) {
	must(t, readBuilt(t, arch+".json").Decode(&i))
	return i
}

func TestEachImageHasOnlyItsOwnPlatformsPrograms(t *testing.T) {
	programs := []string{"usr/bin/own-dirs", "usr/bin/snowflaked"}
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		if i := readImage(t, arch); i.Architecture != arch || i.Config.User != "2718:2718" {
			t.Errorf("%s: got %+v", arch, i)
		}
		var files []string
		must(t, fs.WalkDir(os.DirFS(filepath.Join(*built, arch)), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files = append(files, path)
			}
			return err
		}))
		if !slices.Equal(files, append([]string{"etc/ssl/certs/ca-certificates.crt"}, programs...)) {
			t.Errorf("%s has %s", arch, files)
		}
		for _, program := range programs {
			binary, err := elf.Open(filepath.Join(*built, arch, program))
			must(t, err)
			if binary.Machine != machine {
				t.Errorf("%s in %s is for %s", program, arch, binary.Machine)
			}
			must(t, binary.Close())
		}
	}
}

func TestTheArmImageIssuesUnderEmulation(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		arm := func(args ...string) *exec.Cmd {
			cmd := exec.Command("qemu-aarch64", append([]string{filepath.Join(*built, "arm64/usr/bin/snowflaked")}, args...)...)
			cmd.Env = []string{"SNOWFLAKED_SOCKET=" + filepath.Join(s.memory, "ids.sock"), "SNOWFLAKED_STATE_DIR=" + s.disk}
			return cmd
		}
		daemon := s.watch(arm("serve", "--standalone"), (*exec.Cmd).Start)
		eventually(t, "an ID", func() error {
			output, err := arm("next").Output()
			if err == nil {
				_, err = api.ParseID(strings.TrimSpace(string(output)))
			}
			return err
		})
		must(t, daemon.stop(patience))
	})
}
