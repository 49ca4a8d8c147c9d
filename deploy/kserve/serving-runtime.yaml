apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: ingot
spec:
  annotations: {prometheus.kserve.io/port: "8002", prometheus.kserve.io/path: /metrics}
  # Without autoSelect, it serves only the InferenceServices that name it.
  supportedModelFormats:
    - {name: onnx, version: "1"}
    - {name: triton, version: "2"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: ingot:0.1.0  # Name your registry's copy.
      args:
        - serve
        - --model-repository=/mnt/models
        - --address=0.0.0.0
        - --http-port=8080
        - --grpc-port=9000
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
