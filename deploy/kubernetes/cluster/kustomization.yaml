# The DaemonSet, and three members of the built-in cluster.
# It needs the Secret snowflaked-key. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: snowflaked
resources:
  - ../daemonset
  - members.yaml
patches:
  - path: join.yaml
images:
  - name: snowflaked
    newName: registry.example.com/snowflaked
    newTag: 1.0.0
# A change here gives the ConfigMap a new name, and so starts a rollout.
configMapGenerator:
  - name: snowflaked
    behavior: replace
    literals:
      - SNOWFLAKED_KEY_FILE=/etc/snowflaked/key/cluster.key
      - >-
        SNOWFLAKED_JOIN=snowflaked-member-0.snowflaked-members.snowflaked.svc.cluster.local,
        snowflaked-member-1.snowflaked-members.snowflaked.svc.cluster.local,
        snowflaked-member-2.snowflaked-members.snowflaked.svc.cluster.local
