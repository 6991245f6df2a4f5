# For the executor and the control plane. Never let jobs run here: they could mount its secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: armada
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
