{{- $port := include "compatgate.tlsPort" (list . "webhook") }}
{{- if eq $port (include "compatgate.opsPort" (list . "webhook")) }}
{{- fail "webhook.containerPort and webhook.opsPort must differ" }}
{{- end }}
{{- $args := list (printf "--address=%s:%s" .Values.listenHost $port) (printf "--drain-seconds=%d" (int .Values.webhook.drainSeconds)) }}
{{- include "compatgate.program" (dict "root" . "component" "webhook" "args" $args "tlsPorts" (dict "https" $port) "looksUp" true "drain" .Values.webhook.drainSeconds) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "compatgate.metadata" (list . "compatgate-webhook") | nindent 2 }}
spec:
  selector:
    {{- include "compatgate.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.webhook.port }}, targetPort: https}
    - {name: metrics, port: 8080, targetPort: ops}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "compatgate.clusterMetadata" (list . "compatgate") | nindent 2 }}
  annotations:
    {{- /* AKS would otherwise rewrite namespaceSelector, and Helm 4 would refuse each upgrade as a conflict. */}}
    admissions.enforcer/disabled: "true"
  {{- if eq .Values.certs.source "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/compatgate
  {{- end }}
{{- /*
The API server calls these in order. It shows the URL of a failed call to the pod's author unless the entry
has failurePolicy Ignore, so the entry that fails closed cannot be the one with the secret path.
*/}}
webhooks:
  {{- /* The first decides. compatgate-certs gives it a secret path, which no upgrade touches as none is here. */}}
  - name: decide.pods.compatgate.io
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    {{- include "compatgate.newPodsEntry" . | nindent 4 }}
  {{- /* The second gates a pod that got no decision. The admission policy has done so, except with nodeName. */}}
  - name: {{ if .Values.admissionPolicy.enabled }}node-name.{{ end }}pods.compatgate.io
    matchConditions:
      - name: undecided
        expression: object.?status.?reason.orValue("") != "CompatGateDecided"
      {{- if .Values.admissionPolicy.enabled }}
      - name: has-node-name
        expression: object.spec.?nodeName.orValue("") != ""
      {{- end }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    reinvocationPolicy: Never
    timeoutSeconds: 5
    {{- include "compatgate.newPodsEntry" . | nindent 4 }}
        path: /mutate
  {{- /* The third keeps compatgate's additions when a pod's manifest is applied again, in any namespace that has one. */}}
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
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
    objectSelector:
      matchExpressions:
        - {key: compatgate.io/state, operator: Exists}
    matchConditions:
      - name: changes-placement
        expression: >-
          request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:compatgate-controller"
          && (object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations
          || oldObject.spec.containers.exists(old, old.image.contains("@")
          && object.spec.containers.exists(new, new.name == old.name && new.?image != old.?image))
          || oldObject.spec.?initContainers.orValue([]).exists(old, old.image.contains("@")
          && object.spec.?initContainers.orValue([]).exists(new, new.name == old.name && new.?image != old.?image)))
    {{- include "compatgate.webhookClient" . | nindent 4 }}
        path: /reapply

{{- /* Both of these end inside clientConfig.service, so that a caller can add a path. */}}
{{- define "compatgate.newPodsEntry" -}}
rules:
  {{- include "compatgate.newPods" . | nindent 2 }}
{{ include "compatgate.scope" . }}
{{ include "compatgate.webhookClient" . }}
{{- end }}

{{- define "compatgate.webhookClient" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service:
    namespace: {{ quote .Release.Namespace }}
    name: compatgate-webhook
    port: {{ .Values.webhook.port }}
{{- end }}
