# Any ready daemon answers, so the Service stays up while one node's pod is replaced.
apiVersion: v1
kind: Service
metadata:
  name: snowflaked
spec:
  selector:
    app.kubernetes.io/name: snowflaked
  ports:
    - {name: redis, port: 7379, targetPort: redis}
