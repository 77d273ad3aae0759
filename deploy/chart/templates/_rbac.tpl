{{/*
A role and its binding to the ServiceAccount of the same name; nothing if there are no rules.
Takes a dict: root, kind (Role or ClusterRole), name, rules (as YAML), and optionally annotations.
*/}}
{{- define "compatgate.grant" -}}
{{- if trim .rules }}
{{- $metadata := include (ternary "compatgate.metadata" "compatgate.clusterMetadata" (eq .kind "Role")) (list .root .name) }}
{{- with .annotations }}
{{- $metadata = printf "%s\nannotations:%s" $metadata (toYaml . | nindent 2) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .name }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
{{- end }}

{{- define "compatgate.rules.webhook.ClusterRole" }}
{{- include "compatgate.rules.lookups" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [compatgate]
  verbs: [list, watch]
{{- end }}

{{- define "compatgate.rules.lookups" }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [compatgate.io]
  resources: [clustercompatibilitypolicies, compatibilitypolicies]
  verbs: [list, watch]
{{- if eq (.Values.config.autoscaler | default "Auto") "Auto" }}
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
{{- end }}
{{- if include "compatgate.readsPodSecrets" . }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "compatgate.rules.webhook.Role" }}
{{- include "compatgate.rules.operatorSecrets" . }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
{{- end }}

{{- define "compatgate.rules.operatorSecrets" }}
{{- with ((.Values.config.registries).credentials).secrets }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get]
{{- end }}
{{- end }}

{{- define "compatgate.rules.controller.ClusterRole" }}
{{- include "compatgate.rules.lookups" . }}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
{{- if include "compatgate.mayAutoscale" . }}
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
{{- end }}
{{- if include "compatgate.labelsNodes" . }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
{{- end }}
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
{{- if include "compatgate.labelsNodes" . }}
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
{{- end }}
{{- if include "compatgate.checksBinds" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [compatgate]
  verbs: [list, watch]
{{- end }}
{{- if include "compatgate.evicts" . }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- end }}

{{/* RBAC cannot limit `create` to a name, hence the rules of its own. */}}
{{- define "compatgate.rules.controller.Role" }}
{{- include "compatgate.rules.operatorSecrets" . }}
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
{{- end }}

{{- define "compatgate.rules.certs.ClusterRole" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [compatgate]
  verbs: [get, list, watch, patch]
{{- end }}

{{- define "compatgate.rules.certs.Role" }}
{{- if eq .Values.certs.source "builtin" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [compatgate-ca, {{ quote .Values.certs.secretName }}]
  verbs: [get, list, watch, update]
{{- else if eq .Values.certs.source "secret" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ quote .Values.certs.secretName }}]
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{- define "compatgate.rules.pre-delete.ClusterRole" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, mutatingadmissionpolicybindings]
  resourceNames: [compatgate]
  verbs: [delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "compatgate.rules.pre-delete.Role" }}
{{- end }}

{{- define "compatgate.rules.post-delete.ClusterRole" }}
{{- if include "compatgate.labelsNodes" . }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, patch]
{{- end }}
{{- end }}

{{- define "compatgate.rules.post-delete.Role" }}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [compatgate-controller]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [compatgate-controller]
  verbs: [get, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, delete]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [compatgate-ca, {{ quote .Values.certs.secretName }}]
  verbs: [get, delete]
{{- end }}
