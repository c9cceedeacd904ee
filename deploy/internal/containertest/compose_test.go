//go:build containers

package containertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// composeFile is what `docker compose config` printed.
type composeFile struct {
	Configs  map[string]struct{ Content string }
	Services struct {
		Snowflaked struct {
			Environment      map[string]string
			Configs, Volumes []struct{ Source, Target string }
			Healthcheck      struct{ Test []string }
			StopGracePeriod  string `json:"stop_grace_period"`
			Ports            []struct {
				HostIP string `json:"host_ip"`
				Target int
			}
		}
	}
}

// create makes a new container, as `docker compose up` does after `down`. The named volumes stay.
func (f composeFile) create(s *sandbox) container {
	shm := s.newDir(s.memory, os.ModeSticky|0o777)
	service, c := f.Services.Snowflaked, s.newContainer(filepath.Base(shm), shm)
	for name, value := range service.Environment {
		c.env = append(c.env, name+"="+value)
	}
	for _, config := range service.Configs {
		c.mounts = append(c.mounts, mount{source: s.newFile(f.Configs[config.Source].Content), target: config.Target})
	}
	for _, volume := range service.Volumes {
		dir := filepath.Join(s.disk, volume.Source)
		if _, err := os.Stat(dir); err != nil {
			must(s.t, exec.Command("cp", "-a", filepath.Join(*built, nativeArch, volume.Target), dir).Run())
		}
		c.mounts = append(c.mounts, mount{source: dir, target: volume.Target})
	}
	return c
}

func TestComposeKeepsItsCountersThroughDownAndKill(t *testing.T) {
	inSandbox(t, func(s *sandbox) {
		var file composeFile
		must(t, readBuilt(t, "compose.json").Decode(&file))
		service, check := file.Services.Snowflaked, ascending(t)
		grace, err := time.ParseDuration(service.StopGracePeriod)
		must(t, err)
		if len(service.Ports) != 1 || service.Ports[0].HostIP != "127.0.0.1" {
			t.Fatalf("published %+v, want one port on loopback", service.Ports)
		}
		down := func(p *process) { must(t, p.stop(grace)) }
		for n, end := range []func(*process){down, (*process).kill, down} {
			c := file.create(s)
			daemon := s.start(c)
			eventually(t, "the health check", func() error {
				_, err := s.run(c, service.Healthcheck.Test[1:]...)
				return err
			})
			check(parseID(t, s.mustRun(c, "snowflaked", "next")))
			// IDs come before the embedded etcd is up, and counters after.
			eventually(t, "counters", func() error {
				_, err := s.run(c, "snowflaked", "counter", "list")
				return err
			})
			if count := s.mustRun(c, "snowflaked", "counter", "incr", "orders"); count != fmt.Sprint(n+1) {
				t.Errorf("start %d counted %s", n+1, count)
			}
			options := redis.Options{Addr: fmt.Sprint("127.0.0.1:", service.Ports[0].Target)}
			failsWith(t, nextOverTCP(t, options), "NOAUTH")
			options.Username, options.Password = "app", "a-password"
			must(t, nextOverTCP(t, options))
			end(daemon)
		}
	})
}
