apiVersion: v1
kind: Service
metadata:
  name: snowflaked-members
spec:
  clusterIP: None
  # The members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: snowflaked-member
  ports:
    - {name: etcd, port: 7380, targetPort: etcd}
    - {name: raft, port: 7381, targetPort: raft}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: snowflaked-members
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: snowflaked-member
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: snowflaked-member
spec:
  serviceName: snowflaked-members
  replicas: 3
  # The cluster is founded only once all three answer. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels:
      app.kubernetes.io/name: snowflaked-member
  template:
    metadata:
      labels:
        app.kubernetes.io/name: snowflaked-member
    spec:
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      # Two members on one node would take the quorum down with it.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: snowflaked-member
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: snowflaked-member
      automountServiceAccountToken: false
      # A Service named snowflaked would add variables that look like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 2718
        runAsGroup: 2718
        # Lets the daemon write its volume and read the Secret.
        fsGroup: 2718
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: snowflaked
          image: snowflaked
          args: [serve]
          envFrom:
            - configMapRef:
                name: snowflaked
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            # The full name is in the pod's /etc/hosts. DNS may still have the last pod's address.
            - name: SNOWFLAKED_ADVERTISE
              value: $(POD_NAME).snowflaked-members.snowflaked.svc.cluster.local
            - name: SNOWFLAKED_METRICS_LISTEN
              value: ":9477"
          ports:
            - {name: etcd, containerPort: 7380}
            - {name: raft, containerPort: 7381}
            - {name: metrics, containerPort: 9477}
          # Not /healthz: the daemon issues IDs without its member, and the disruption budget must count members.
          readinessProbe:
            tcpSocket: {port: etcd}
            periodSeconds: 2
            timeoutSeconds: 2
          # Not /healthz: a restart mends neither etcd nor the clock.
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4
          # For the daemon and its etcd. No limits: a throttled member delays every counter.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/snowflaked}
            - {name: sockets, mountPath: /run/snowflaked}
            - {name: key, mountPath: /etc/snowflaked/key, readOnly: true}
      volumes:
        - name: sockets
          emptyDir: {medium: Memory}
        # 288 is mode 0440.
        - name: key
          secret: {secretName: snowflaked-key, defaultMode: 288}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        # etcd's quota of 2 GiB, a second copy while it is defragmented, its log and a backup.
        resources:
          requests: {storage: 8Gi}
