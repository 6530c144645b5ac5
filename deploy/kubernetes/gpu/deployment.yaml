apiVersion: apps/v1
kind: Deployment
metadata:
  name: probserve
spec:
  # An update replaces pods in place, for there may be no spare card to start a new one on.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: probserve
          resources:
            limits:
              nvidia.com/gpu: 1
