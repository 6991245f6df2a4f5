# Two sites in one pool, and a pool of tainted GPU nodes.
name: two sites
pendingDelayDistribution: {minimum: 5s, tailMean: 10s}  # Pulling the image.
workflowManagerDelayDistribution: {minimum: 30s}        # Submitting a preempted job again.
clusters:
  - name: north
    pool: cpu
    nodeTemplates:
      - number: 24
        totalResources:
          resources: {cpu: 32, memory: 128Gi}
  - name: south
    pool: cpu
    nodeTemplates:
      - number: 8
        labels: {disk: ssd}
        totalResources:
          resources: {cpu: 64, memory: 512Gi}
  - name: accelerators
    pool: gpu
    nodeTemplates:
      - number: 6
        taints:
          - {key: gpu, value: "true", effect: NoSchedule}
        totalResources:
          resources: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
