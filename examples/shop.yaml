# A small application for the manual's tasks. The sandbox has its images.
# No kubelet runs there to end a pod, so the pods have no grace period.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
# Built for amd64 and arm64, and needs nothing special.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: web
        image: registry.example.com/shop/web:1.4
---
# Built only for amd64.
apiVersion: apps/v1
kind: Deployment
metadata: {name: payments, namespace: shop}
spec:
  selector:
    matchLabels: {app: payments}
  template:
    metadata:
      labels: {app: payments}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: payments
        image: registry.example.com/shop/payments:2.0
---
# Its amd64 program is compiled for x86-64-v3, and it is pinned to nodes that have that.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {pool: new}
      containers:
      - name: search
        image: registry.example.com/shop/search:3.1
---
# Needs a driver for CUDA 13.
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommender, namespace: shop}
spec:
  selector:
    matchLabels: {app: recommender}
  template:
    metadata:
      labels: {app: recommender}
    spec:
      terminationGracePeriodSeconds: 0
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
      - name: recommender
        image: registry.example.com/shop/recommender:0.9
        resources:
          limits: {nvidia.com/gpu: 1}
---
# MongoDB 7 needs AVX. It has a replica for each node of fleet.yaml, two of which lack that.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mongo, namespace: shop}
spec:
  replicas: 4
  serviceName: mongo
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: mongo}
  template:
    metadata:
      labels: {app: mongo}
    spec:
      terminationGracePeriodSeconds: 0
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: mongo}
      containers:
      - name: mongo
        image: registry.example.com/library/mongo:7
