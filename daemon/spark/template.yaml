# The job of a Spark master or worker, before `spark.template` is merged over it.
podSpec:
  terminationGracePeriodSeconds: 10
  automountServiceAccountToken: false
  enableServiceLinks: false
  containers:
    - name: spark
      image: apache/spark:4.1.2
      securityContext:
        allowPrivilegeEscalation: false
