apiVersion: v1
kind: Service
metadata:
  name: armada-control-plane
  namespace: armada
spec:
  # It must pass TCP through: executors check the control plane's own certificate.
  type: LoadBalancer
  selector: {app.kubernetes.io/name: armada-control-plane}
  ports:
    - {name: grpc-tls, port: 50051, targetPort: grpc-tls}
