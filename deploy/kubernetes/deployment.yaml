apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingot
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ingot}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingot}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      automountServiceAccountToken: false
      # A service called ingot would otherwise set variables named INGOT_*.
      enableServiceLinks: false
      # The pause before stopping, the server's 30 s for what it has accepted, and a margin.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ingot
          image: ingot:0.1.0  # Name your registry's copy.
          args: [serve, --model-repository=/models, --address=0.0.0.0]
          env:
            - {name: INGOT_CACHE_DIR, value: /tmp/ingot}
            - name: INGOT_API_KEY
              valueFrom:
                secretKeyRef: {name: ingot, key: api-key}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The ports answer once the models have loaded, which may take ten minutes.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node has learnt that this pod is leaving.
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            # The server takes a thread for each core of the limit.
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: ingot-models, readOnly: true}
        - name: tmp
          emptyDir: {}
