//go:build containers

package containertest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"snowflaked/api"
	"snowflaked/api/client"
)

// daemonName is the daemon's container in every manifest.
const daemonName = "snowflaked"

// pod does the kubelet's work for one pod.
type pod struct {
	*sandbox
	manifest manifest
	spec     podSpec
	name     string
	shm      string
	volumes  map[string]string
	// settings are added to the daemon's environment, as a user would add them to the ConfigMap.
	settings []string
	// portShift is added to its ports, where several pods share the sandbox's loopback.
	portShift int
	daemon    *process
}

func (s *sandbox) schedule(m manifest, settings ...string) *pod {
	return s.scheduleAs("", m, settings...)
}

// scheduleAs gives a pod its volumes. It shares the hostPath ones with earlier pods, and its claims with those of its name.
func (s *sandbox) scheduleAs(name string, m manifest, settings ...string) *pod {
	p := &pod{sandbox: s, manifest: m, spec: m[0].Spec.podSpec, settings: settings, volumes: map[string]string{}}
	p.shm = s.newDir(s.memory, os.ModeSticky|0o777)
	p.name = cmp.Or(name, "pod-"+filepath.Base(p.shm))
	for _, v := range p.spec.Volumes {
		p.volumes[v.Name] = p.prepare(v)
	}
	return p
}

func (p *pod) prepare(v volume) (dir string) {
	switch {
	case v.HostPath != nil:
		if dir = filepath.Join(p.disk, v.HostPath.Path); strings.HasPrefix(v.HostPath.Path, "/run/") {
			dir = filepath.Join(p.memory, v.HostPath.Path)
		}
		must(p.t, os.MkdirAll(dir, 0o755))
	case v.PersistentVolumeClaim != nil:
		dir = filepath.Join(p.disk, v.PersistentVolumeClaim.ClaimName+"-"+p.name)
		must(p.t, os.MkdirAll(filepath.Join(dir, "lost+found"), 0o755))
		must(p.t, os.Chown(dir, 0, int(p.spec.SecurityContext.FSGroup)))
		must(p.t, os.Chmod(dir, os.ModeSetgid|0o775))
	case v.EmptyDir != nil && v.EmptyDir.Medium == "Memory":
		dir = p.newDir(p.memory, os.ModeSticky|0o777)
	case v.EmptyDir != nil:
		dir = p.newDir(p.disk, 0o777)
	case v.Secret != nil:
		dir = p.newDir(p.memory, 0o755)
		for name, encoded := range p.manifest.find(p.t, "Secret", v.Secret.SecretName).Data {
			content, err := base64.StdEncoding.DecodeString(encoded)
			must(p.t, err)
			must(p.t, os.WriteFile(filepath.Join(dir, name), content, os.FileMode(v.Secret.DefaultMode)))
			must(p.t, os.Chown(filepath.Join(dir, name), 0, int(p.spec.SecurityContext.FSGroup)))
		}
	default:
		// The service account's token, which nothing here reads.
		dir = p.newDir(p.memory, 0o755)
	}
	return dir
}

func (p *pod) specOf(name string) containerSpec {
	all := slices.Concat(p.spec.InitContainers, p.spec.Containers)
	return all[slices.IndexFunc(all, func(c containerSpec) bool { return c.Name == name })]
}

func (p *pod) container(name string) container {
	spec, c := p.specOf(name), p.newContainer(p.name, p.shm)
	if c.command = slices.Concat(spec.Command, spec.Args); spec.Command == nil {
		c.command = slices.Concat(p.image.Entrypoint, spec.Args)
	}
	c.env = slices.Concat(c.env, p.environment(spec), p.settings)
	for _, m := range spec.VolumeMounts {
		c.mounts = append(c.mounts, mount{p.volumes[m.Name], m.MountPath, m.ReadOnly})
	}
	own, shared := spec.SecurityContext, p.spec.SecurityContext
	c.user.Uid = *cmp.Or(own.RunAsUser, shared.RunAsUser, &c.user.Uid)
	c.user.Gid = *cmp.Or(own.RunAsGroup, shared.RunAsGroup, &c.user.Gid)
	if c.user.Groups = shared.SupplementalGroups; shared.FSGroup != 0 {
		c.user.Groups = append(c.user.Groups, shared.FSGroup)
	}
	if slices.Contains(own.Capabilities.Add, "CHOWN") {
		c.capabilities = []uintptr{unix.CAP_CHOWN}
	}
	c.readOnly = own.ReadOnlyRootFilesystem
	return c
}

func (p *pod) environment(spec containerSpec) (env []string) {
	for _, source := range spec.EnvFrom {
		for name, value := range p.manifest.find(p.t, "ConfigMap", source.ConfigMapRef.Name).Data {
			env = append(env, name+"="+value)
		}
	}
	for _, variable := range spec.Env {
		fields := map[string]string{"spec.nodeName": p.spec.NodeName, "metadata.name": p.name}
		value := cmp.Or(fields[variable.ValueFrom.FieldRef.FieldPath], variable.Value)
		for _, earlier := range env {
			name, known, _ := strings.Cut(earlier, "=")
			value = strings.ReplaceAll(value, "$("+name+")", known)
		}
		env = append(env, variable.Name+"="+value)
	}
	for n := range env {
		for name, port := range p.memberPorts {
			env[n] = strings.ReplaceAll(env[n], name, fmt.Sprint(name, ":", port))
		}
	}
	return env
}

// launch runs the init containers and starts the daemon.
func (p *pod) launch() *pod {
	for _, spec := range p.spec.InitContainers {
		if spec.RestartPolicy != "Always" {
			p.mustRun(p.container(spec.Name))
		}
	}
	p.daemon = p.start(p.container(daemonName))
	return p
}

func (p *pod) address(portName string) string {
	for _, port := range p.specOf(daemonName).Ports {
		if port.Name == portName {
			return fmt.Sprint("127.0.0.1:", port.ContainerPort+p.portShift)
		}
	}
	p.t.Fatalf("the daemon has no port named %q", portName)
	return ""
}

func (p *pod) probe(with *probe) error {
	if with.TCPSocket != nil {
		conn, err := net.Dial("tcp", p.address(with.TCPSocket.Port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return get("http://"+p.address(with.HTTPGet.Port)+with.HTTPGet.Path, time.Duration(with.TimeoutSeconds)*time.Second)
}

func (p *pod) live() error { return p.probe(p.specOf(daemonName).LivenessProbe) }

func (p *pod) ready() error {
	spec := p.specOf(daemonName)
	return p.probe(cmp.Or(spec.StartupProbe, spec.ReadinessProbe))
}

func (p *pod) awaitReady() *pod {
	p.t.Helper()
	eventually(p.t, "a ready pod", p.ready)
	return p
}

func (p *pod) delete() {
	p.t.Helper()
	must(p.t, p.daemon.stop(time.Duration(p.spec.TerminationGracePeriodSeconds)*time.Second))
}

func (p *pod) kill() { p.daemon.kill() }

// draw takes an ID from outside the pod, which is quicker than a container for each one.
func (p *pod) draw() api.ID {
	p.t.Helper()
	var socket string
	for _, m := range p.specOf(daemonName).VolumeMounts {
		if m.MountPath == filepath.Dir(api.SystemSocket) {
			socket = filepath.Join(p.volumes[m.Name], filepath.Base(api.SystemSocket))
		}
	}
	daemon := client.New(client.Options{Socket: socket, Patience: patience})
	defer daemon.Close()
	id, err := daemon.Next(p.t.Context())
	must(p.t, err)
	return id
}

// takenSlots asks etcd, with the daemon's settings.
func (p *pod) takenSlots() []api.SlotInfo {
	p.t.Helper()
	var slots []api.SlotInfo
	must(p.t, json.Unmarshal([]byte(p.mustRun(p.container(daemonName), "snowflaked", "slots", "--json")), &slots))
	// The listing also has the hosts that were waiting for a slot.
	return slices.DeleteFunc(slots, func(slot api.SlotInfo) bool { return slot.Until == nil })
}
