apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: probserve
spec:
  # With one card, a second pod would wait for ever, and an update would wait for it.
  minReplicas: 1
