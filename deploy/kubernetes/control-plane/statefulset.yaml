apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: armada-control-plane
  namespace: armada
spec:
  # A second would be another control plane, with a log of its own.
  replicas: 1
  serviceName: armada-control-plane
  selector:
    matchLabels: {app.kubernetes.io/name: armada-control-plane}
  template:
    metadata:
      labels: {app.kubernetes.io/name: armada-control-plane}
      annotations: {kubectl.kubernetes.io/default-container: control-plane}
    spec:
      # It never calls Kubernetes.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or each start would visit every job's log, and open the private keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Makes the certificates the first time, and checks the configuration.
        - name: init
          image: armada
          command:
            - sh
            - -ec
            - |
              umask 077
              mkdir -p "$ARMADA_HOME"
              cat /etc/armada/config.yaml > "$ARMADA_HOME/config.yaml"
              exec armadactl cluster init --no-start
          resources: &resources
            requests: {cpu: 250m, memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/armada}
            - {name: config, mountPath: /etc/armada, readOnly: true}
      containers:
        - name: control-plane
          image: armada
          ports:
            - {name: grpc-tls, containerPort: 50051}
          # The kubelet's own gRPC probe cannot use TLS. An hour is for views that are rebuilt.
          startupProbe:
            exec: &status {command: [armadactl, daemon, status]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 1800
          livenessProbe:
            exec: *status
            periodSeconds: 30
            timeoutSeconds: 30
          resources: *resources
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: *confined
          volumeMounts:
            - {name: state, mountPath: /var/lib/armada}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: armada-control-plane}
  volumeClaimTemplates:
    # A block device: the event log is refused on a network file system.
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
