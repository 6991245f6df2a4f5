# armadactl simulate --clusters clusters.yaml --workloads workloads.yaml --svg shares.svg
name: a morning
randomSeed: 7
queues:
  # A sweep that fills the pool, and gives way when others come.
  - name: research
    weight: 1
    jobTemplates:
      - number: 5000
        priorityClassName: armada-preemptible
        requirements:
          resourceRequirements:
            requests: {cpu: 2, memory: 4Gi}
        runtimeDistribution: {minimum: 15m, tailMean: 5m}

  # A burst of builds every 40 minutes.
  - name: ci
    weight: 2
    jobTemplates:
      - number: 400
        earliestSubmitTime: 20m
        repeat: {numTimes: 4, period: 40m}
        requirements:
          resourceRequirements:
            requests: {cpu: 4, memory: 8Gi}
        runtimeDistribution: {minimum: 4m, tailMean: 2m}

  # Data is prepared on fast disks, and then gangs of four train on it.
  - name: training
    weight: 1
    jobTemplates:
      - id: prepare
        number: 60
        earliestSubmitTime: 10m
        requirements:
          nodeSelector: {disk: ssd}
          resourceRequirements:
            requests: {cpu: 8, memory: 64Gi}
        runtimeDistribution: {minimum: 20m, tailMean: 2m}
      - id: train
        number: 24
        gangCardinality: 4
        dependencies: [prepare]
        requirements:
          tolerations:
            - {key: gpu, operator: Exists}
          resourceRequirements:
            requests: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 4}
        runtimeDistribution: {minimum: 45m}
