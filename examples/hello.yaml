# Three small jobs, which need only a shell.
#
#   armadactl submit examples/hello.yaml --wait --logs

x-shell: &shell
  name: main
  image: alpine:3.20  # Used on a cluster. On this machine the command runs as a host process.
  command: [sh, -c]
  resources:
    requests: {cpu: 250m, memory: 64Mi}
    limits: {cpu: 250m, memory: 64Mi}

queue: examples
jobSetId: hello
jobs:
  - namespace: default
    annotations: {armadactl/name: greet}
    podSpec:
      containers:
        - <<: *shell
          args: ['echo "Hello from job $ARMADA_JOB_ID in queue $ARMADA_QUEUE"']

  - namespace: default
    annotations: {armadactl/name: primes}
    podSpec:
      containers:
        - <<: *shell
          args: ['echo "There are $(seq 100000 | factor | grep -c ": [0-9]*$") primes below 100000"']

  - namespace: default
    annotations: {armadactl/name: report}
    priority: 10  # Lower goes first, so this job is the one to wait if there is too little room.
    podSpec:
      activeDeadlineSeconds: 60
      containers:
        - <<: *shell
          args: ['echo "This machine runs $(uname -s) on $(uname -m)"']
