# An application's pod that uses its node's daemon. This one prints an ID and ends.
apiVersion: v1
kind: Pod
metadata:
  name: snowflaked-client
spec:
  restartPolicy: OnFailure
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    supplementalGroups: [2718]
  containers:
    - name: app
      image: registry.example.com/snowflaked:1.0.0
      args: [next]
      volumeMounts:
        # The directory, not a socket: each new daemon makes new sockets in it.
        - {name: snowflaked, mountPath: /run/snowflaked, readOnly: true}
  volumes:
    - name: snowflaked
      hostPath: {path: /run/snowflaked, type: DirectoryOrCreate}
