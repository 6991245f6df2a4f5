# armadactl create -f examples/queues.yaml
apiVersion: armadaproject.io/v1beta1
kind: RetryPolicy
name: more-memory
retryLimit: 2
defaultAction: Fail
rules:
  - action: Retry
    onCategory: oom
    mutate: {resources: {memory: {factor: 1.5}}}
---
apiVersion: armadaproject.io/v1beta1
kind: Queue
name: training
priorityFactor: 2
labels: {team: ml}
retryPolicies: [more-memory]
permissions:
  - subjects: [{kind: Group, name: researchers}]
    verbs: [submit, watch]
resourceLimitsByPriorityClassName:
  armada-default:
    maximumResourceFraction: {cpu: 0.5}
---
apiVersion: armadaproject.io/v1beta1
kind: Queue
name: nightly
