{{- /*
It runs inside the API server, before any webhook, and gates every pod that can bear a gate. The annotation
tells a live webhook that the gate is not the pod's own, so it is taken from a pod that brought both.
*/}}
{{- if .Values.admissionPolicy.enabled }}
{{- $apiVersion := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $apiVersion = . }}{{ end }}
{{- end }}
{{- if not $apiVersion }}
{{- fail "admissionPolicy.enabled needs a cluster that serves MutatingAdmissionPolicy: Kubernetes 1.36, or 1.34 with that feature gate and admissionregistration.k8s.io/v1beta1 switched on. Tell helm template with --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "compatgate.clusterMetadata" (list . "compatgate") | nindent 2 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      {{- include "compatgate.newPods" . | nindent 6 }}
    {{- include "compatgate.scope" . | nindent 4 }}
  matchConditions:
    - name: has-no-node-name
      expression: object.spec.?nodeName.orValue("") == ""
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "compatgate.io/image-compatibility")
          ? ("compatgate.io/gated-by" in object.metadata.?annotations.orValue({})
            ? [JSONPatch{op: "remove", path: "/metadata/annotations/compatgate.io~1gated-by"}] : [])
          : (has(object.spec.schedulingGates) ? [] : [JSONPatch{op: "add", path: "/spec/schedulingGates", value: []}])
            + (has(object.metadata.labels) ? [] : [JSONPatch{op: "add", path: "/metadata/labels", value: {}}])
            + (has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}])
            + [
              JSONPatch{op: "add", path: "/spec/schedulingGates/-", value: {"name": "compatgate.io/image-compatibility"}},
              JSONPatch{op: "add", path: "/metadata/labels/compatgate.io~1state", value: "gated"},
              JSONPatch{op: "add", path: "/metadata/annotations/compatgate.io~1gated-by", value: "admission-policy"}
            ]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "compatgate.clusterMetadata" (list . "compatgate") | nindent 2 }}
spec:
  policyName: compatgate
{{- end }}
