# Only for an executor with `kubernetes.usage.source: kubelet`: lets it read kubelets' statistics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: armada-executor-usage
rules:
  - apiGroups: [""]
    resources: [nodes/stats]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: armada-executor-usage
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: armada-executor-usage
subjects:
  - kind: ServiceAccount
    name: armada-executor
    namespace: armada
