{{- range $component, $port := include "sluice.components" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- if eq $component "worker" }}
  # For scraping alone. The metrics of a worker that is not ready matter most.
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "sluice.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: {{ $port.name }}, port: {{ $port.port }}, targetPort: {{ $port.name }}}
{{- end }}
