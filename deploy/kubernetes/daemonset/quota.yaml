# GKE creates pods of these classes outside kube-system only where a quota names them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: snowflaked-critical-pods
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical, system-cluster-critical]
