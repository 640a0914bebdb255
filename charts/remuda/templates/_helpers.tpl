{{/* Each takes a dict of `root`, the chart's context, and `part`: "controller" or "server". */}}

{{- define "remuda.name" -}}
{{ .root.Release.Name | trunc 52 | trimSuffix "-" }}-{{ .part }}
{{- end }}

{{- define "remuda.account" -}}
{{ (get .root.Values .part).serviceAccountName | default (include "remuda.name" .) }}
{{- end }}

{{- define "remuda.selector" -}}
app.kubernetes.io/name: remuda
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "remuda.metadata" -}}
name: {{ include "remuda.name" . | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "remuda.selector" . | nindent 2 }}
{{- end }}

{{- define "remuda.serviceAccount" -}}
{{- $identity := .root.Values.workloadIdentity -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "remuda.account" . | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "remuda.selector" . | nindent 4 }}
  annotations:
    {{- with $identity.azure.clientId }}
    azure.workload.identity/client-id: {{ quote . }}
    {{- end }}
    {{- with $identity.azure.tenantId }}
    azure.workload.identity/tenant-id: {{ quote . }}
    {{- end }}
    {{- with $identity.aws.roleArn }}
    eks.amazonaws.com/role-arn: {{ quote . }}
    {{- end }}
{{- end }}

{{/*
A Deployment. The dict also has what differs between the two: `args`, `env`, `secrets` (that become
variables), `needed` (variables that a Secret must have), `mounted` (Secrets), `ports`, `probe` and `callsKubernetes`.
*/}}
{{- define "remuda.deployment" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .part -}}
{{- $mounted := concat $values.mountedSecrets .mounted | uniq -}}
{{- $fixed := dict "REMUDA_CONFIG" "/etc/remuda/config/config.yaml" "HOME" "/tmp" "REMUDA_LOG_FORMAT" (default "text" $values.logFormat) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "remuda.metadata" . | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "remuda.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "remuda.selector" . | nindent 8 }}
        {{- if $values.workloadIdentity.azure.clientId }}
        azure.workload.identity/use: "true"
        {{- end }}
      annotations:
        # The clouds are read at the start.
        checksum/config: {{ toJson $values.config | sha256sum | quote }}
    spec:
      serviceAccountName: {{ include "remuda.account" . | quote }}
      automountServiceAccountToken: {{ .callsKubernetes }}
      # A Service of this release must not set variables that start with REMUDA_.
      enableServiceLinks: false
      priorityClassName: {{ quote $values.priorityClassName }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      imagePullSecrets:
        {{- range $values.image.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      affinity:
        {{- if .callsKubernetes }}
        # It could not finish giving back the machine that it runs on.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - { key: remuda.dev/claim, operator: DoesNotExist }
                  - { key: kaito.sh/machine-type, operator: DoesNotExist }
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "remuda.selector" . | nindent 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: {{ .part }}
          image: {{ printf "%s:%s" $values.image.repository (toString (default .root.Chart.AppVersion $values.image.tag)) | quote }}
          imagePullPolicy: {{ quote $values.image.pullPolicy }}
          args: {{ concat .args $own.args | toJson }}
          env:
            {{- range $name, $value := merge (dict) $values.env .env $fixed }}
            - { name: {{ quote $name }}, value: {{ toString $value | replace "$" "$$" | toJson }} }
            {{- end }}
            {{- range $name, $secret := .needed }}
            - { name: {{ $name }}, valueFrom: { secretKeyRef: { name: {{ quote $secret }}, key: {{ $name }} } } }
            {{- end }}
          envFrom:
            {{- range concat $values.environmentSecrets .secrets }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          ports:
            {{- range $name, $port := .ports }}
            - { name: {{ $name }}, containerPort: {{ $port }} }
            {{- end }}
          livenessProbe:
            httpGet: {{ merge (dict "path" "/healthz") .probe | toJson }}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {{ merge (dict "path" "/readyz") .probe | toJson }}
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/remuda/config, readOnly: true }
            - { name: scratch, mountPath: /tmp }
            {{- range $index, $name := $mounted }}
            - { name: secret-{{ $index }}, mountPath: {{ printf "/etc/remuda/secrets/%s" $name | quote }}, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "remuda.name" (dict "root" .root "part" "config") | quote }} }
        # Only for what can be fetched again.
        - name: scratch
          emptyDir: { medium: Memory, sizeLimit: 128Mi }
        {{- range $index, $name := $mounted }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $name }}, defaultMode: 288 }
        {{- end }}
{{- end }}
