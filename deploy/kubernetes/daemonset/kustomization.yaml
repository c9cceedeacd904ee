# One daemon on each node, on an etcd of your own. ../cluster needs none. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: snowflaked
resources:
  - namespace.yaml
  - quota.yaml
  - daemonset.yaml
images:
  - name: snowflaked
    newName: registry.example.com/snowflaked
    newTag: 1.0.0
# A change here gives the ConfigMap a new name, and so starts a rollout.
configMapGenerator:
  - name: snowflaked
    literals:
      - SNOWFLAKED_ETCD=http://etcd.example.com:2379
