//go:build containers

package containertest

import (
	"slices"
	"testing"
)

// The parts of Kubernetes's objects that the manifests use.

type object struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Data     map[string]string
	Spec     struct {
		podSpec
		Ports    []servicePort
		Replicas int
	}
}

type servicePort struct{ TargetPort string }

type podSpec struct {
	NodeName, Subdomain           string
	InitContainers, Containers    []containerSpec
	Volumes                       []volume
	TerminationGracePeriodSeconds int
	SecurityContext               struct {
		identity
		FSGroup            uint32
		SupplementalGroups []uint32
	}
}

type identity struct{ RunAsUser, RunAsGroup *uint32 }

type volume struct {
	Name                  string
	HostPath              *struct{ Path string }
	EmptyDir              *struct{ Medium string }
	PersistentVolumeClaim *struct{ ClaimName string }
	Secret                *struct {
		SecretName  string
		DefaultMode uint32
	}
}

type containerSpec struct {
	Name, RestartPolicy string
	Command, Args       []string
	EnvFrom             []struct{ ConfigMapRef struct{ Name string } }
	Env                 []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	StartupProbe, ReadinessProbe, LivenessProbe *probe
	SecurityContext                             struct {
		identity
		ReadOnlyRootFilesystem bool
		Capabilities           struct{ Add []string }
	}
}

type probe struct {
	HTTPGet        struct{ Path, Port string }
	TCPSocket      *struct{ Port string }
	TimeoutSeconds int
}

// manifest is a pod as the API server admitted it, and then the other objects of its namespace.
type manifest []object

func readManifest(t *testing.T, name string) (m manifest) {
	for objects := readBuilt(t, name+".json"); objects.More(); {
		var o object
		must(t, objects.Decode(&o))
		m = append(m, o)
	}
	return m
}

func (m manifest) find(t *testing.T, kind, name string) object {
	n := slices.IndexFunc(m, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name })
	if n < 0 {
		t.Fatalf("there is no %s %s", kind, name)
	}
	return m[n]
}
