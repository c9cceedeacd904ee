# The pod is the same in a Deployment or a StatefulSet, less its restartPolicy.
apiVersion: batch/v1
kind: Job
metadata:
  name: app
spec:
  template:
    spec:
      restartPolicy: OnFailure
      # The application's own time to stop, and 12 s for the daemon's.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        supplementalGroups: [2718]
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # With its own restartPolicy, it starts before the application and stops after it.
        - name: snowflaked
          image: snowflaked
          restartPolicy: Always
          args: [serve]
          envFrom:
            - configMapRef:
                name: snowflaked
          env:
            - name: SNOWFLAKED_METRICS_LISTEN
              value: ":9477"
            # A pod that vanishes without a stop keeps its slot for this long.
            - name: SNOWFLAKED_RESERVE
              value: 2m
            # Its state ends with the pod.
            - name: SNOWFLAKED_NO_BACKUP
              value: "true"
          ports:
            - {name: ids-metrics, containerPort: 9477}
          # Holds the application back until there is a slot.
          startupProbe:
            httpGet: {path: /healthz, port: ids-metrics}
            periodSeconds: 1
            failureThreshold: 300
          # Not /healthz: a restart mends neither etcd nor the clock.
          livenessProbe:
            httpGet: {path: /metrics, port: ids-metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4
          resources:
            requests: {cpu: 10m, memory: 48Mi}
          securityContext:
            runAsUser: 2718
            runAsGroup: 2718
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: snowflaked-state, mountPath: /var/lib/snowflaked}
            - {name: snowflaked-sockets, mountPath: /run/snowflaked}
      containers:
        # Put your application here. This stand-in prints an ID and ends.
        - name: app
          image: snowflaked
          args: [next]
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: snowflaked-sockets, mountPath: /run/snowflaked, readOnly: true}
      volumes:
        - name: snowflaked-state
          emptyDir: {}
        - name: snowflaked-sockets
          emptyDir: {medium: Memory}
