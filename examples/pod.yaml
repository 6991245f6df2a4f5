# One job of several containers: an init container, then two that run together, beside a sidecar.
#
#   armadactl submit examples/pod.yaml --wait --logs

x-shell: &shell
  image: alpine:3.20
  command: [sh, -c]
  env:
    - name: POD
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {cpu: 100m, memory: 64Mi}

queue: examples
jobSetId: pod
jobs:
  - namespace: default
    annotations: {armadactl/name: pod}
    podSpec:
      initContainers:
        - <<: *shell
          name: prepare
          args: ['echo "preparing $(POD)"']
        - <<: *shell
          name: heartbeat
          restartPolicy: Always  # This makes it a sidecar, which is stopped when the rest have ended.
          args: ['while true; do echo alive; sleep 1; done']
      containers:
        - <<: *shell
          name: left
          args: ['for step in 1 2 3; do echo "step $step"; sleep 1; done']
        - <<: *shell
          name: right
          args: ['sleep 2; echo done']
