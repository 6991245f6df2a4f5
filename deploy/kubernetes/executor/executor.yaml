# The executor's configuration. docs/kubernetes.md gives the keys.
kubernetes:
  inCluster: true
