# A pod for the node pool `batch`, whose image carries specs/avx512.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: batch
  labels: {compatgate.io/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: simulator, namespace: batch}
spec:
  selector:
    matchLabels: {app: simulator}
  template:
    metadata:
      labels: {app: simulator}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {karpenter.sh/nodepool: batch}
      containers:
      - name: simulator
        image: registry.example.com/shop/simulator:5.0
