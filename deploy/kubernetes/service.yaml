apiVersion: v1
kind: Service
metadata:
  name: ingot
spec:
  selector: {app.kubernetes.io/name: ingot}
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
