{{- include "sluice.checks" . }}
{{- range $component, $_ := include "sluice.components" . | fromYaml }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" (list $ $component) | nindent 2 }}
data:
  sluice.yaml: |
    {{- include "sluice.config" (list $ $component) | nindent 4 }}
{{- end }}
{{- if not .Values.config.policy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" (list $ "policy") | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
{{- end }}
