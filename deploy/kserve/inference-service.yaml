# An example. The claim holds a model repository, such as resnet/1/model.onnx.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: resnet
spec:
  predictor:
    model:
      runtime: ingot
      modelFormat: {name: onnx}
      protocolVersion: v2
      storageUri: pvc://ingot-models/
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
