# Lets the executor run jobs in one namespace. Apply it to each:
#
#   kubectl apply --namespace NAMESPACE -f job-namespace.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: armada-executor-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: armada-executor-jobs
subjects:
  - kind: ServiceAccount
    name: armada-executor
    namespace: armada
