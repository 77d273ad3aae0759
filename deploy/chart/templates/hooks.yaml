{{- /*
pre-delete runs while the controller can still place pods. post-delete runs once the programs have lost
their permissions, so that they cannot put back what it removes. A hook's own permissions last only as
long as it runs. Neither Job has the priority class, which is gone by the time of the second, and of the
first when an interrupted uninstall is repeated.
*/}}
{{- $grace := int .Values.uninstall.graceSeconds }}
{{- $cleanup := list "cleanup" (print "--install-namespace=" .Release.Namespace) (print "--secret=" .Values.certs.secretName) }}
{{- if not (include "compatgate.labelsNodes" .) }}
{{- $cleanup = append $cleanup "--keep-node-labels" }}
{{- end }}
{{- range $hook, $args := dict "pre-delete" (list "pre-delete" (printf "--grace=%ds" $grace)) "post-delete" $cleanup }}
{{- $name := print "compatgate-" $hook }}
{{- $annotations := dict "helm.sh/hook" $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "compatgate.metadata" (list $ $name) | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- $rules := include (printf "compatgate.rules.%s.%s" $hook $kind) $ }}
{{- include "compatgate.grant" (dict "root" $ "kind" $kind "name" $name "rules" $rules "annotations" $annotations) }}
{{- end }}
{{- if $.Values.networkPolicy.enabled }}
---
{{- /* Where the namespace denies by default, the Job could not reach the API server without it. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "compatgate.metadata" (list $ $name) | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
spec:
  {{- include "compatgate.isolation" (list $ $hook) | nindent 2 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "compatgate.metadata" (list $ $name) | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "compatgate.podLabels" (list $ $hook) | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "compatgate.podSpec" $ | nindent 6 }}
      {{- with $.Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ $hook }}
          {{- include "compatgate.container" $ | nindent 10 }}
          command: [compatgate]
          args: {{ toJson $args }}
          {{- with $.Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml $.Values.uninstall.resources | nindent 12 }}
{{- end }}
