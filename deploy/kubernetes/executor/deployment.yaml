apiVersion: apps/v1
kind: Deployment
metadata:
  name: armada-executor
  namespace: armada
spec:
  # The control plane lets only one process use a name.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: armada-executor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: armada-executor}
    spec:
      serviceAccountName: armada-executor
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: executor
          image: armada
          # The token says what its name is.
          args:
            - join
            - $(ADDRESS)
            - --token-file
            - /etc/armada/join/token
            - --ca-sha256
            - $(CA_SHA256)
            - --config
            - /etc/armada/config/executor.yaml
          env:
            - name: ADDRESS
              valueFrom:
                secretKeyRef: {name: armada-join, key: address}
            - name: CA_SHA256
              valueFrom:
                secretKeyRef: {name: armada-join, key: ca-sha256}
          # None asks whether it is connected: a restart would not bring the control plane back.
          startupProbe:
            exec: &status {command: [armadad, executor, status]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            exec: *status
            periodSeconds: 30
            timeoutSeconds: 10
          # No limit: its memory grows with the number of the cluster's pods.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/armada}
            - {name: tmp, mountPath: /tmp}
            - {name: join, mountPath: /etc/armada/join, readOnly: true}
            - {name: config, mountPath: /etc/armada/config, readOnly: true}
      volumes:
        # Nothing here need last: the jobs' pods are its record.
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: join
          secret: {secretName: armada-join, defaultMode: 0440}
        - name: config
          configMap: {name: armada-executor}
