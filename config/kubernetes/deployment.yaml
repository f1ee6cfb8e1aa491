# Build and push the image, name it below, then:
#   kubectl create configmap twostack-pipeline --from-file=pipeline.yaml
#   kubectl apply -f config/kubernetes/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: twostack
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: twostack}
  strategy:
    # Workers with a changed file wait for the last old one, which must not hold every partition long.
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: twostack}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Time to finish a commit and leave the group, even when the broker is slow.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example/twostack:0.1.0
          args:
            [run, /etc/twostack/pipeline.yaml, --listen, "0.0.0.0:9464", --log-format, json,
             --state-dir, /var/lib/twostack]
          env:
            - {name: KAFKA_BOOTSTRAP, value: "kafka:9092"}
            # With serve: the token, and where the other workers forward queries to this one.
            - name: QUERY_TOKEN
              valueFrom: {secretKeyRef: {name: twostack, key: query-token, optional: true}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: TWOSTACK_ADVERTISE, value: "$(POD_IP):9464"}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 10Gi}
            limits: {memory: 1Gi} # The worker keeps to 90% of this.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/twostack, readOnly: true}
            - {name: state, mountPath: /var/lib/twostack}
            - {name: tmp, mountPath: /tmp} # for Protobuf schemas that a registry gives as text
      volumes:
        - name: pipeline
          configMap: {name: twostack-pipeline}
        - name: state # only a cache, so it need not outlive the pod
          emptyDir: {}
        - name: tmp
          emptyDir: {}
