apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  # It alone knows which patient is in which bed, so two must never run at once.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/component: gateway }
    spec:
      containers:
        - name: msofa
          args: [gateway, --port, "8081", --mllp-port, "2575"]
          ports:
            - { name: http, containerPort: 8081 }
            - { name: mllp, containerPort: 2575 }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "1", memory: 1Gi }
          volumeMounts:
            - { name: state, mountPath: /var/lib/msofa }
      volumes:
        - { name: token, secret: { secretName: gateway-token } }
        - { name: state, persistentVolumeClaim: { claimName: gateway } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gateway
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 5Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app.kubernetes.io/component: gateway }
  ports:
    - { name: http, port: 8081 }
    - { name: mllp, port: 2575 }
