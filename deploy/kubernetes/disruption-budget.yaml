apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ingot
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ingot}
