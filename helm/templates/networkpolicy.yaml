{{- if .Values.networkPolicy.enabled }}
{{- range $component, $port := include "sluice.components" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sluice.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sluice.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would admit everyone, so there is none then. */}}
  {{- with get $.Values.networkPolicy (printf "%sFrom" $port.name) }}
  ingress:
    - ports: [{port: {{ $port.name }}}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml $.Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
