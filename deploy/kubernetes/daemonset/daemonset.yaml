apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: snowflaked
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: snowflaked
  # One node at a time, and a pod that cannot issue stops the rollout there.
  # No surge: the new pod could not lock the state directory.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
  minReadySeconds: 15
  template:
    metadata:
      labels:
        app.kubernetes.io/name: snowflaked
    spec:
      # Every pod on the node may depend on this one.
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      automountServiceAccountToken: false
      # A Service named snowflaked would add variables that look like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 2718
        runAsGroup: 2718
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # Kubernetes creates hostPath directories for root, and fsGroup skips them.
        - name: own-dirs
          image: snowflaked
          command: [own-dirs, --owner, "2718", /var/lib/snowflaked, /run/snowflaked, /run/snowflaked-memory]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - {name: state, mountPath: /var/lib/snowflaked}
            - {name: sockets, mountPath: /run/snowflaked}
            - {name: memory, mountPath: /run/snowflaked-memory}
      containers:
        - name: snowflaked
          image: snowflaked
          args: [serve]
          envFrom:
            - configMapRef:
                name: snowflaked
          env:
            - name: SNOWFLAKED_HOST_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: SNOWFLAKED_MEMORY_DIR
              value: /run/snowflaked-memory
            - name: SNOWFLAKED_METRICS_LISTEN
              value: ":9477"
          ports:
            - {name: metrics, containerPort: 9477}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          # Not /healthz: a restart mends neither etcd nor the clock.
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4
          # No limits: a throttled daemon delays every client on the node.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/snowflaked}
            - {name: sockets, mountPath: /run/snowflaked}
            - {name: memory, mountPath: /run/snowflaked-memory}
      volumes:
        # Apart from the package's directory, which own-dirs would take from its user.
        - name: state
          hostPath: {path: /var/lib/snowflaked-daemonset, type: DirectoryOrCreate}
        - name: sockets
          hostPath: {path: /run/snowflaked, type: DirectoryOrCreate}
        # The node's /run is in memory, and outlasts the pod as the pod's /dev/shm does not.
        - name: memory
          hostPath: {path: /run/snowflaked-daemonset, type: DirectoryOrCreate}
