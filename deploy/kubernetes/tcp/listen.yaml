apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: snowflaked
spec:
  template:
    spec:
      securityContext:
        # Lets the daemon read the Secrets.
        fsGroup: 2718
      containers:
        - name: snowflaked
          env:
            - {name: SNOWFLAKED_LISTEN, value: ":7379"}
            - {name: SNOWFLAKED_LISTEN_CERT, value: /etc/snowflaked/tls/tls.crt}
            - {name: SNOWFLAKED_LISTEN_KEY, value: /etc/snowflaked/tls/tls.key}
            - {name: SNOWFLAKED_USERS_FILE, value: /etc/snowflaked/users/users.acl}
          ports:
            - {name: redis, containerPort: 7379}
          # Keeps serving until the nodes have taken this pod out of the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: users, mountPath: /etc/snowflaked/users, readOnly: true}
            - {name: tls, mountPath: /etc/snowflaked/tls, readOnly: true}
      volumes:
        # 288 is mode 0440.
        - name: users
          secret: {secretName: snowflaked-users, defaultMode: 288}
        - name: tls
          secret: {secretName: snowflaked-tls, defaultMode: 288}
