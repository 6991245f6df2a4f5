# A gang: its two jobs start together, or neither starts.
#
#   armadactl submit examples/gang.yaml --wait --logs

x-member: &member
  namespace: default
  annotations:
    armadaproject.io/gangId: pair
    armadaproject.io/gangCardinality: "2"
  podSpec:
    containers:
      - name: main
        image: alpine:3.20
        command: [sh, -c, 'echo "one of $ARMADA_GANG_CARDINALITY in gang $ARMADA_GANG_ID"']
        resources:
          requests: {cpu: 500m, memory: 64Mi}
          limits: {cpu: 500m, memory: 64Mi}

queue: examples
jobSetId: gang
jobs: [*member, *member]
