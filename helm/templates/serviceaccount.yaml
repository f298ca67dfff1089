{{- if .Values.serviceAccount.create }}
{{- range $component, $_ := include "sluice.components" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "sluice.accountName" (list $ $component) }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "sluice.labels" (list $ $component) | nindent 4 }}
  {{- with $.Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
