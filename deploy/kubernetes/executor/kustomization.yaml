# An executor for the cluster that it runs in. docs/guide-cluster.md gives the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: armada
resources: [rbac.yaml, deployment.yaml]
images:
  - name: armada
    newName: registry.example.com/armada
    newTag: 0.1.0
# Its name changes with its content, so applying a change restarts the executor. Jobs go on.
configMapGenerator:
  - name: armada-executor
    files: [executor.yaml]
