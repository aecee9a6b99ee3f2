apiVersion: v1
kind: Namespace
metadata:
  name: msofa
  labels:
    pod-security.kubernetes.io/enforce: restricted
