{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $component := include "compatgate.components" . | splitList " " }}
{{- $sources := dict "ops" $policy.metricsFrom }}
{{- if eq $component "webhook" }}
{{- $_ := set $sources "https" $policy.webhookFrom }}
{{- else if and (eq $component "controller") $.Values.extender.enabled }}
{{- $_ := set $sources "extender" $policy.extenderFrom }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "compatgate.metadata" (list $ (print "compatgate-" $component)) | nindent 2 }}
spec:
  {{- include "compatgate.isolation" (list $ $component) | nindent 2 }}
  ingress:
    {{- range $port, $peers := $sources }}
    - ports:
        - {protocol: TCP, port: {{ include (ternary "compatgate.opsPort" "compatgate.tlsPort" (eq $port "ops")) (list $ $component) }}}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
