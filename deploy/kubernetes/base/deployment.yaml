apiVersion: apps/v1
kind: Deployment
metadata:
  name: probserve
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: probserve
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: probserve
    spec:
      # Otherwise the Service would put PROBSERVE_PORT=tcp://... in the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Longer than PROBSERVE_DRAIN_DELAY, PROBSERVE_TIMEOUT and PROBSERVE_STALL_TIMEOUT together.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: probserve
      containers:
        - name: probserve
          image: probserve:cpu
          ports:
            - name: http
              containerPort: 8000
          env:
            # Requests keep coming until every node has heard that this pod is leaving.
            - name: PROBSERVE_DRAIN_DELAY
              value: "5"
            - name: PROBSERVE_API_KEYS
              valueFrom:
                secretKeyRef:
                  name: probserve
                  key: api-keys
                  optional: true
          # The server takes its thread count and its memory budget from these limits.
          resources:
            requests:
              cpu: "1"
              memory: 4Gi
            limits:
              cpu: "2"
              memory: 4Gi
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 512Mi
