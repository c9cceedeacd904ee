# Gives the DaemonSet the key, and the image that this folder's kustomization.yaml names.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: snowflaked
spec:
  template:
    spec:
      securityContext:
        # Lets the daemon read the Secret.
        fsGroup: 2718
      initContainers:
        - name: own-dirs
          image: snowflaked
      containers:
        - name: snowflaked
          image: snowflaked
          volumeMounts:
            - {name: key, mountPath: /etc/snowflaked/key, readOnly: true}
      volumes:
        # 288 is mode 0440.
        - name: key
          secret: {secretName: snowflaked-key, defaultMode: 288}
