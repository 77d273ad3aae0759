# Generated from chart/ by `python -m tools.generate`.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "compatgate"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
description: No pod starts in an opted-in namespace while compatgate is down.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "compatgate-system"
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: compatgate
      app.kubernetes.io/component: certs
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "compatgate-system"
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: compatgate
      app.kubernetes.io/component: controller
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "compatgate-system"
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: compatgate
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "compatgate-system"
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "compatgate-system"
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "compatgate-system"
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "compatgate-system"
  name: "compatgate-config"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    apiVersion: config.compatgate.io/v1alpha1
    kind: CompatGateConfiguration
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "compatgate-view"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [compatgate.io]
    resources: [clustercompatibilitypolicies, compatibilitypolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "compatgate-edit"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [compatgate.io]
    resources: [compatibilitypolicies]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [compatgate.io]
    resources: [clustercompatibilitypolicies, compatibilitypolicies]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [compatgate]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [compatgate.io]
    resources: [clustercompatibilitypolicies, compatibilitypolicies]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [nfd.openshift.io]
    resources: [nodefeatures]
    verbs: [list, watch]
  - apiGroups: [compatgate.io]
    resources: [clustercompatibilitypolicies/status, compatibilitypolicies/status]
    verbs: [patch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures, nodefeaturegroups]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [compatgate]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [compatgate]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: compatgate-webhook
subjects:
  - kind: ServiceAccount
    name: compatgate-webhook
    namespace: "compatgate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: compatgate-controller
subjects:
  - kind: ServiceAccount
    name: compatgate-controller
    namespace: "compatgate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: compatgate-certs
subjects:
  - kind: ServiceAccount
    name: compatgate-certs
    namespace: "compatgate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "compatgate-system"
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "compatgate-system"
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [compatgate-controller]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "compatgate-system"
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [compatgate-ca, "compatgate-tls"]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "compatgate-system"
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: compatgate-webhook
subjects:
  - kind: ServiceAccount
    name: compatgate-webhook
    namespace: "compatgate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "compatgate-system"
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: compatgate-controller
subjects:
  - kind: ServiceAccount
    name: compatgate-controller
    namespace: "compatgate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "compatgate-system"
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: compatgate-certs
subjects:
  - kind: ServiceAccount
    name: compatgate-certs
    namespace: "compatgate-system"
---
apiVersion: v1
kind: Service
metadata:
  namespace: "compatgate-system"
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/component: certs
  ports:
    - {name: metrics, port: 8080, targetPort: ops}
---
apiVersion: v1
kind: Service
metadata:
  namespace: "compatgate-system"
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/component: controller
  ports:
    - {name: bind-check, port: 9444, targetPort: bind-check}
    - {name: metrics, port: 8080, targetPort: ops}
---
apiVersion: v1
kind: Service
metadata:
  namespace: "compatgate-system"
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 8080, targetPort: ops}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "compatgate-system"
  name: "compatgate-certs"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: compatgate
      app.kubernetes.io/component: certs
  template:
    metadata:
      labels:
        app.kubernetes.io/component: certs
        app.kubernetes.io/name: compatgate
    spec:
      serviceAccountName: compatgate-certs
      priorityClassName: "compatgate"
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: certs
              app.kubernetes.io/name: compatgate
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: certs
                  app.kubernetes.io/name: compatgate
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      containers:
        - name: certs
          image: "localhost/compatgate:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [compatgate-certs]
          args:
            - --secret=compatgate-tls
            - --ca-lifetime=87600h
            - --lifetime=2160h
            - --ops-address=0.0.0.0:8080
            - --log-level=info
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: ops
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 96Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "compatgate-system"
  name: "compatgate-controller"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: compatgate
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: compatgate
      annotations:
        compatgate.io/config: |
          apiVersion: config.compatgate.io/v1alpha1
          kind: CompatGateConfiguration
    spec:
      serviceAccountName: compatgate-controller
      priorityClassName: "compatgate"
      terminationGracePeriodSeconds: 70
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: controller
              app.kubernetes.io/name: compatgate
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: controller
                  app.kubernetes.io/name: compatgate
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      containers:
        - name: controller
          image: "localhost/compatgate:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [compatgate-controller]
          args:
            - --config=/etc/compatgate/config/config.yaml
            - --cert-dir=/etc/compatgate/tls
            - --drain-seconds=5
            - --bind-check-address=0.0.0.0:9443
            - --ops-address=0.0.0.0:8080
            - --log-level=info
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: bind-check
              containerPort: 9443
            - name: ops
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/compatgate/tls, readOnly: true}
            - {name: config, mountPath: /etc/compatgate/config, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 4112Mi}
        - name: tls
          secret:
            secretName: "compatgate-tls"
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef:
                  fieldPath: metadata.annotations['compatgate.io/config']
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "compatgate-system"
  name: "compatgate-webhook"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: compatgate
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: compatgate
      annotations:
        compatgate.io/config: |
          apiVersion: config.compatgate.io/v1alpha1
          kind: CompatGateConfiguration
    spec:
      serviceAccountName: compatgate-webhook
      priorityClassName: "compatgate"
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: webhook
              app.kubernetes.io/name: compatgate
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: webhook
                  app.kubernetes.io/name: compatgate
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      containers:
        - name: webhook
          image: "localhost/compatgate:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [compatgate-webhook]
          args:
            - --config=/etc/compatgate/config/config.yaml
            - --cert-dir=/etc/compatgate/tls
            - --address=0.0.0.0:9443
            - --drain-seconds=5
            - --ops-address=0.0.0.0:8080
            - --log-level=info
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: https
              containerPort: 9443
            - name: ops
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/compatgate/tls, readOnly: true}
            - {name: config, mountPath: /etc/compatgate/config, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: tls
          secret:
            secretName: "compatgate-tls"
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef:
                  fieldPath: metadata.annotations['compatgate.io/config']
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "compatgate"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: decide.pods.compatgate.io
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: compatgate.io/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","compatgate-system"]
    objectSelector:
      matchExpressions:
        - key: compatgate.io/skip
          operator: NotIn
          values: ["true"]
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        namespace: "compatgate-system"
        name: compatgate-webhook
        port: 443
  - name: pods.compatgate.io
    matchConditions:
      - name: undecided
        expression: object.?status.?reason.orValue("") != "CompatGateDecided"
    failurePolicy: Fail
    reinvocationPolicy: Never
    timeoutSeconds: 5
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: compatgate.io/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","compatgate-system"]
    objectSelector:
      matchExpressions:
        - key: compatgate.io/skip
          operator: NotIn
          values: ["true"]
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        namespace: "compatgate-system"
        name: compatgate-webhook
        port: 443
        path: /mutate
  - name: reapply.pods.compatgate.io
    failurePolicy: Ignore
    reinvocationPolicy: Never
    timeoutSeconds: 5
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","compatgate-system"]
    objectSelector:
      matchExpressions:
        - {key: compatgate.io/state, operator: Exists}
    matchConditions:
      - name: changes-placement
        expression: >-
          request.userInfo.username != "system:serviceaccount:compatgate-system:compatgate-controller"
          && (object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations
          || oldObject.spec.containers.exists(old, old.image.contains("@")
          && object.spec.containers.exists(new, new.name == old.name && new.?image != old.?image))
          || oldObject.spec.?initContainers.orValue([]).exists(old, old.image.contains("@")
          && object.spec.?initContainers.orValue([]).exists(new, new.name == old.name && new.?image != old.?image)))
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        namespace: "compatgate-system"
        name: compatgate-webhook
        port: 443
        path: /reapply
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "compatgate"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: bindings.compatgate.io
    failurePolicy: Ignore
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        namespace: "compatgate-system"
        name: compatgate-controller
        port: 9444
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/binding, bindings]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: compatgate.io/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","compatgate-system"]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "compatgate-node-labels"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
        scope: Cluster
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == "system:serviceaccount:compatgate-system:compatgate-controller"
  variables:
    - name: before
      expression: oldObject.metadata.?labels.orValue({})
    - name: after
      expression: object.metadata.?labels.orValue({})
  validations:
    - reason: Forbidden
      message: compatgate may change only labels under compat.compatgate.io/, kept.compatgate.io/ and NAMESPACE.unfit.compatgate.io/
      expression: >-
        variables.after.all(key, key.startsWith("compat.compatgate.io/") || key == "kept.compatgate.io/node" ||
        key.contains(".unfit.compatgate.io/") ||
        (key in variables.before && variables.before[key] == variables.after[key])) &&
        variables.before.all(key, key.startsWith("compat.compatgate.io/") || key == "kept.compatgate.io/node" ||
        key.contains(".unfit.compatgate.io/") || key in variables.after)
    - reason: Forbidden
      message: compatgate may change nothing on a node but its own labels
      expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "compatgate-node-labels"
  labels:
    app.kubernetes.io/name: compatgate
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: compatgate-node-labels
  validationActions: [Deny]
