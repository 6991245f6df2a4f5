# For Spark runs. Apply it to each namespace that they use, beside job-namespace.yaml:
#
#   kubectl apply --namespace NAMESPACE -f spark.yaml
#
# An executor outside the cluster reaches a Spark master through the API server. One inside calls the
# pod itself, and does not need this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: armada-executor-spark
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: armada-executor-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: armada-executor-spark
subjects:
  - kind: ServiceAccount
    name: armada-executor
    namespace: armada
---
# A master runs whatever reaches it, so only Spark's own pods may reach one another. A driver and
# its executors pick their ports as they start.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: armada-spark
spec:
  podSelector:
    matchExpressions:
      - {key: armadactl/spark-cluster, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: armadactl/spark-cluster, operator: Exists}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: armada-spark-master
spec:
  podSelector:
    matchLabels:
      armadactl/spark-role: master
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 16066 # Submissions
        - port: 18088 # The state of workers and drivers
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: armada
          podSelector:
            matchLabels:
              app.kubernetes.io/name: armada-executor
        # For an executor outside, add whatever your API server's calls come from:
        # - ipBlock: {cidr: 192.0.2.0/28}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: konnectivity-agent
