# A daemon in each pod of an application. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
images:
  - name: snowflaked
    newName: registry.example.com/snowflaked
    newTag: 1.0.0
configMapGenerator:
  - name: snowflaked
    literals:
      - SNOWFLAKED_ETCD=http://etcd.example.com:2379
