# A pod that waits: its image carries specs/avx512.yaml, and its nodeSelector picks nodes without AVX-512.
apiVersion: v1
kind: Namespace
metadata:
  name: lab
  labels: {compatgate.io/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: simulator, namespace: lab}
spec:
  selector:
    matchLabels: {app: simulator}
  template:
    metadata:
      labels: {app: simulator}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {pool: old}
      containers:
      - name: simulator
        image: registry.example.com/shop/simulator:5.0
