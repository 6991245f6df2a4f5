# All that the executor may do. Across the cluster it only reads.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: armada-executor
  namespace: armada
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: armada-executor
rules:
  # Everybody's pods, since they take room on the nodes.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: armada-executor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: armada-executor
subjects:
  - kind: ServiceAccount
    name: armada-executor
    namespace: armada
---
# This grants nothing until ../job-namespace.yaml binds it in a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: armada-executor-jobs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To write a git job's checkout to its pod. Kubernetes' versions differ in the verb that they ask.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, create, delete]
