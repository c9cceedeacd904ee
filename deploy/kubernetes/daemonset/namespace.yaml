apiVersion: v1
kind: Namespace
metadata:
  name: snowflaked
  labels:
    # No stricter level admits a hostPath volume.
    pod-security.kubernetes.io/enforce: privileged
