apiVersion: v1
kind: Service
metadata:
  name: probserve
spec:
  selector:
    app.kubernetes.io/name: probserve
  ports:
    - name: http
      port: 8000
      targetPort: http
