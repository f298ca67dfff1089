{{- define "sluice.name" -}}
{{- $name := contains "sluice" .Release.Name | ternary .Release.Name (printf "%s-sluice" .Release.Name) -}}
{{- /* Leaves room for the longest suffix. */ -}}
{{- .Values.fullnameOverride | default $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{/* The templates that take (list $ COMPONENT) serve "worker", "admin" and "mcp". */}}
{{- define "sluice.suffix" -}}
{{- if ne . "worker" }}-{{ . }}{{ end -}}
{{- end }}

{{- define "sluice.componentName" -}}
{{- include "sluice.name" (first .) }}{{ include "sluice.suffix" (last .) -}}
{{- end }}

{{- define "sluice.accountName" -}}
{{- (first .).Values.serviceAccount.name | default (include "sluice.name" (first .)) }}{{ include "sluice.suffix" (last .) -}}
{{- end }}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "sluice.labels" -}}
{{ include "sluice.selector" . }}
{{- with first . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}
{{- end }}

{{/* Name, namespace and labels of a component's object. */}}
{{- define "sluice.metadata" -}}
name: {{ include "sluice.componentName" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "sluice.labels" . | nindent 2 }}
{{- end }}

{{/* The components that are on, each with its port. */}}
{{- define "sluice.components" -}}
worker: {name: metrics, port: 9464}
{{- if .Values.admin.enabled }}
admin: {name: admin, port: 9465}
{{- end }}
{{- if .Values.mcp.enabled }}
mcp: {name: mcp, port: 9466}
{{- end }}
{{- end }}

{{- define "sluice.usesVaultLogin" -}}
{{- if eq (dig "vault" "auth" "method" "" .Values.config) "kubernetes" }}true{{ end -}}
{{- end }}

{{- define "sluice.workspaceIsShared" -}}
{{- with .Values.workspace }}
{{- if and .enabled (or (eq .accessMode "ReadOnlyMany") (and (eq .accessMode "ReadWriteMany") .sharedLocks)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* sluice.yaml of one component. */}}
{{- define "sluice.config" -}}
{{- $top := first . }}
{{- $component := last . }}
{{- $port := (get (include "sluice.components" $top | fromYaml) $component).port | int }}
{{- $config := deepCopy $top.Values.config }}
{{- $_ := set $config "policy" ($config.policy | default "/etc/sluice/policy/policy.yaml") }}
{{- $_ = mergeOverwrite $config (dict "worker" (dict "workspace" "/var/lib/sluice")) }}
{{- $_ = mergeOverwrite $config (dict $component (dict "listen" (printf "0.0.0.0:%d" $port))) }}
{{- if ne $component "worker" }}
{{- $_ = set (get $config $component) "token" "file:/etc/sluice/token/token" }}
{{- end }}
{{- if include "sluice.usesVaultLogin" $top }}
{{- $_ = set $config.vault.auth "jwt_file" "/var/run/secrets/vault/token" }}
{{- if ne $component "worker" }}
{{- $_ = set $config.vault.auth "role" (get $top.Values $component).vaultRole }}
{{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}
