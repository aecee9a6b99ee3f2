apiVersion: apps/v1
kind: Deployment
metadata:
  name: ward
spec:
  replicas: 2 # each reads the whole risk topic, so any of them can answer
  selector:
    matchLabels: { app.kubernetes.io/component: ward }
  template:
    metadata:
      labels: { app.kubernetes.io/component: ward }
    spec:
      containers:
        - name: msofa
          args: [ward, --port, "8080"]
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { cpu: "1", memory: 1Gi }
      volumes:
        - { name: token, secret: { secretName: ward-token } }
---
apiVersion: v1
kind: Service
metadata:
  name: ward
spec:
  selector: { app.kubernetes.io/component: ward }
  ports:
    - { name: http, port: 8080 }
