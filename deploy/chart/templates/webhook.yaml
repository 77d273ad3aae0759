{{- $port := include "compatgate.tlsPort" (list . "webhook") }}
{{- if eq $port (include "compatgate.opsPort" (list . "webhook")) }}
{{- fail "webhook.containerPort and webhook.opsPort must differ" }}
{{- end }}
{{- $args := list (printf "--address=%s:%s" .Values.listenHost $port) (printf "--drain-seconds=%d" (int .Values.webhook.drainSeconds)) }}
{{- include "compatgate.program" (dict "root" . "component" "webhook" "args" $args "tlsPort" "https" "looksUp" true "drain" .Values.webhook.drainSeconds) }}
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
webhooks:
  {{- $policy := .Values.admissionPolicy.enabled }}
  - name: pods.compatgate.io
    failurePolicy: {{ ternary "Ignore" .Values.webhook.failurePolicy $policy }}
    {{- include "compatgate.webhookEntry" . | nindent 4 }}
  {{- if $policy }}
  {{- /*
  The policy cannot gate a pod that has nodeName. The first entry sees those too: if a later webhook sets
  nodeName, only an entry that was called before is called again.
  */}}
  - name: node-name.pods.compatgate.io
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    matchConditions:
      - name: has-node-name
        expression: object.spec.?nodeName.orValue("") != ""
    {{- include "compatgate.webhookEntry" . | nindent 4 }}
  {{- end }}

{{- define "compatgate.webhookEntry" -}}
admissionReviewVersions: [v1]
sideEffects: None
reinvocationPolicy: IfNeeded
timeoutSeconds: 10
clientConfig:
  service:
    namespace: {{ quote .Release.Namespace }}
    name: compatgate-webhook
    port: {{ .Values.webhook.port }}
    path: /mutate
rules:
  {{- include "compatgate.newPods" . | nindent 2 }}
{{ include "compatgate.scope" . }}
{{- end }}
