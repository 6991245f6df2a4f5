# A control plane in Kubernetes. docs/deployment.md gives the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: armada
resources: [statefulset.yaml, service.yaml]
images:
  - name: armada
    newName: registry.example.com/armada
    newTag: 0.1.0
# Its name changes with its content, so applying a change restarts the control plane. Jobs go on.
configMapGenerator:
  - name: armada-control-plane
    files: [config.yaml]
