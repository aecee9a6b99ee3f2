apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2 # up to one for each partition of msofa.events
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
    spec:
      containers:
        - name: msofa
          args: [serve, --port, "8000"]
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "2", memory: 4Gi }
      volumes:
        - { name: token, secret: { secretName: metrics-token } }
---
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  # Prometheus must reach each worker, and most of all one that is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/component: worker }
  ports:
    - { name: http, port: 8000 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
