apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: probserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: probserve
