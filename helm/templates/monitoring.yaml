{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- mergeOverwrite (include "sluice.metadata" (list . "worker") | fromYaml) (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.selector" (list . "worker") | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- mergeOverwrite (include "sluice.metadata" (list . "worker") | fromYaml) (pick .Values.alerts "labels") | toYaml | nindent 2 }}
spec:
  {{- /* The ServiceMonitor names its job after the Service, so each release alerts on its own. */}}
  {{- $scope := printf "job=%q, namespace=%q" (include "sluice.name" .) .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"sluice\"" $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- mergeOverwrite (include "sluice.metadata" (list . "dashboard") | fromYaml) (pick .Values.dashboard "labels") | toYaml | nindent 2 }}
data:
  sluice.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
