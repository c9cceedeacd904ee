# The DaemonSet, and a Service for pods that may not mount a hostPath.
# It needs the Secrets snowflaked-users and snowflaked-tls. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: snowflaked
resources:
  # For the built-in cluster, make this ../cluster.
  - ../daemonset
  - service.yaml
patches:
  - path: listen.yaml
